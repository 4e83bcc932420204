"""Cubes: arrays with a time dimension, read lazily and as stored."""
