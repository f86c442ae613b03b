"""`max_lag`: streams that lead are held back until they are in step, and the usual search clusters what results."""
