"""Benchmarks of speed and accuracy. Each prints a Markdown table."""
