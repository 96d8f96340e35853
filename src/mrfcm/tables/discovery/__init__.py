"""Find primary and foreign keys. Names propose a link, and values confirm it."""
