"""Scores for early stopping that come out the same on any threads and shards. Greater is better."""

from fastgbdt.metrics.table import METRICS, Metric

__all__ = ["METRICS", "Metric"]
