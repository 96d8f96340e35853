"""The one reader and writer of cells, below both maps and tables."""
