"""Turning features into bins, and storing those for the kernels."""
