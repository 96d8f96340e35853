"""Flat fuzzy cognitive maps: inference, scenarios, structure, groups and files."""
