"""Infer what a schema leaves open: keys, roles, formats and cut-offs."""
