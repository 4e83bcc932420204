"""Multiple imputation for any method: its fill plus errors like those on hidden cells, joined by a Gaussian copula."""
