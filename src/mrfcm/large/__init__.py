"""Databases that do not fit the memory: DuckDB or Spark cuts them into shards."""
