"""Find which parallel time series move together, and when that changed."""
