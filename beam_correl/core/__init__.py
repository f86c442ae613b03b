"""The mathematics, in numpy alone."""
