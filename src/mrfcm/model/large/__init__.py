"""Predicting for a database that is too large for the memory, or that lies on Spark."""
