"""Foreign-key paths, their bags, and the measures pooled from them."""
