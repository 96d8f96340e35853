"""The two things to try first: the demo, and the paper's experiment."""
