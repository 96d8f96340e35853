"""SQL expressions over a row: the derived columns and the `where` of a table."""
