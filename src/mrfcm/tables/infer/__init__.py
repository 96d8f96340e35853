"""Infer what a schema leaves open: keys, roles and formats."""
