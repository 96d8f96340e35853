"""Why a model predicts what it does: explanations, what-if, curves, scorecards, flat maps."""
