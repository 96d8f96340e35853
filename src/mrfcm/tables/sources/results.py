"""Tables that mrfcm wrote. They are never read as data, and a later run may replace them."""

import pyarrow as pa

_AFTER_PREDICTION = ("p_", "reason_", "contribution_", "decision")
_OF_ONE_EXPLANATION = {"dimension", "column", "measure", "value", "concept", "degree"}
MOST_KEY_PARTS = 3  # before a prediction that no other column marks as ours


def kind_of_result(frame: pa.Table) -> str | None:
    """Say what a table holds if it is a result, which would give its entities' labels away.

    Large files are known by their columns alone.
    """
    names = frame.column_names
    if "prediction" in names[1:]:
        at = names.index("prediction")
        rest = names[at + 1 :]
        if all(n.startswith(_AFTER_PREDICTION) for n in rest) and (rest or at <= MOST_KEY_PARTS):
            return "a model's predictions"
    if {"score", "base", "rest"} <= set(names):
        after = names[names.index("rest") + 1 :]
        if all(name.startswith("from_") for name in after):
            return "explanations"
    if names[:1] + names[-1:] == ["dimension", "contribution"] and (
        set(names[:-1]) <= _OF_ONE_EXPLANATION
    ):
        return "an explanation"
    if names[-3:] == ["score_before", "score_after", "score_change"] and "change" in names:
        return "a what-if"
    if names[:3] == ["line", "measure", "at"] and "half_life_days" in names:
        return "a scorecard"
    is_square = len(names) > 1 and frame.num_rows == len(names) - 1
    return "a map" if is_square and frame.column(0).to_pylist() == names[1:] else None
