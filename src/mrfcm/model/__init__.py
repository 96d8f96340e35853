"""The two-level model: fit, predict, explain, evaluate and store."""
