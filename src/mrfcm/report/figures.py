"""Matplotlib figures fit for a paper. Each draws on the axes given, or else on a new figure."""

from mrfcm.report.plots.explanation import plot_explanation
from mrfcm.report.plots.flat import plot_map
from mrfcm.report.plots.matrix import plot_associations
from mrfcm.report.plots.two_level import plot_model

__all__ = ["plot_associations", "plot_explanation", "plot_map", "plot_model"]
