"""The model as users meet it: fit, predict, estimators and its file."""
