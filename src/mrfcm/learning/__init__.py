"""Weight learners on arrays."""
