"""Using a trained model or a plain smoother: loading, baselines, calibration, filling and export."""
