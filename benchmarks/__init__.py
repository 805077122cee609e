"""Comparisons with other boosters. Each topic is a module: ``python -m benchmarks.fit --help``."""
