"""Filling tables and cubes: the fit, the regular grid, and the way back into the file."""
