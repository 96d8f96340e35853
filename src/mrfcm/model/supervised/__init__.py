"""The default learner: low-level weights fitted to the label."""
