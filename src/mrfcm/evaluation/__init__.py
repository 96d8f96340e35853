"""Held-out scores, and the checks for leakage and drift."""
