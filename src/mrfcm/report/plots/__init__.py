"""Matplotlib figures, one kind a module. `mrfcm.report.figures` offers them all."""
