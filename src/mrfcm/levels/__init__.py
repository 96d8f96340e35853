"""The two levels of a model, their losses, and the learners that fit them."""
