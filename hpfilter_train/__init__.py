"""Fill gaps in time series with a learned, differentiable Whittaker smoother."""
