"""Metrics that accumulate over batches."""

from jitgraph.metric._accuracy import Accuracy, Metric, accuracy
from jitgraph.metric._binary import Auc, Precision, Recall

__all__ = ["Accuracy", "Auc", "Metric", "Precision", "Recall", "accuracy"]
