"""Small ordinary databases cut out of a large one: a sample to fit on, and shards to predict."""
