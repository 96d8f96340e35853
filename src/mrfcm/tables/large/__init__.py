"""Tables that stay where they are, on disk or on Spark, and are read a part at a time."""
