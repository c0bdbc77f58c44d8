"""Metrics that accumulate over batches."""

from jitgraph.metric._accuracy import Accuracy, Metric, accuracy

__all__ = ["Accuracy", "Metric", "accuracy"]
