"""Related tables: sources, schema, keys and types."""
