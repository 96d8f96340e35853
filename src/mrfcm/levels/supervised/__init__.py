"""The default learner: boosting and a ridge over fuzzy terms of measures."""
