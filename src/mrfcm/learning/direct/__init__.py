"""The direct learner of flat maps from time series."""
