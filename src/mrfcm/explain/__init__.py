"""Why a model predicts what it does: reasons, curves, what-if and scorecards."""
