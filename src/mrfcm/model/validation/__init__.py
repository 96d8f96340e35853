"""Splits, held-out predictions, and the figures made from them."""
