"""Metrics that accumulate over batches."""

from jitgraph.metric._accuracy import Accuracy, accuracy
from jitgraph.metric._base import Metric
from jitgraph.metric._binary import Auc, Precision, Recall

__all__ = ["Accuracy", "Auc", "Metric", "Precision", "Recall", "accuracy"]
