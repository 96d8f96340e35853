"""Outputs recorded from FCMpy, R fcm, FCMapper and Mental Modeler, matched under their presets."""

import json
from functools import partial

import numpy as np
import pytest

from mrfcm import Map
from mrfcm.maps.ratings import Ratings

assert_close = partial(np.testing.assert_allclose, rtol=0, atol=1e-9)


@pytest.fixture(scope="module")
def reference(data):
    return lambda name: json.loads((data / "reference" / f"{name}.json").read_text())


@pytest.fixture(scope="module")
def maps(reference):
    return reference("maps")["maps"]


def as_fcmpy(maps, case):
    m = Map(maps[case["map"]]["W"])
    return m.with_inference(
        "fcmpy", rule=case["inference"], transfer=case["transfer"], gain=case["l"]
    )


def test_fcmpy_simulations(reference, maps):
    cases = reference("fcmpy_simulate")["cases"]
    assert len(cases) == 45
    for case in cases:
        m, start = as_fcmpy(maps, case), np.array(maps[case["map"]]["A0"], float)
        run, expected = m.simulate(start), np.array(case["trajectory"])
        if case["affected_by_int_truncation_bug"]:
            # FCMpy cuts held values to whole numbers after one step. We keep them, and agree with
            # it from that step on if we are given the cut values.
            drivers = ~m.weights.any(axis=0)
            assert_close(run.final[drivers], start[drivers])
            expected = expected[1:]
            run = m.simulate(expected[0])
        assert_close(run.trajectory, expected)
        assert (run.outcome == "fixed point") == case["converged"]


def test_fcmpy_interventions(reference, maps):
    cases = reference("fcmpy_interventions")["cases"]
    assert len(cases) == 18
    for case in cases:
        m, action = as_fcmpy(maps, case), case["intervention"]
        result = m.scenario(
            push=action.get("impact"),
            nudge=action.get("initial_state"),
            effectiveness=action.get("effectiveness", 1),
            start=maps[case["map"]]["A0"],
        )
        assert_close(result.baseline.final, case["baseline"])
        assert_close(result.result.trajectory, np.array(case["trajectory"])[:, : len(m.concepts)])
        assert_close(result.percent_change, case["percent_change"])


def test_fcmpy_experts(reference):
    recorded = reference("fcmpy_expert")
    votes = {tuple(pair.split(">")): v for pair, v in recorded["votes_of_six_experts"].items()}
    experts = {f"E{at}": {pair: terms[at] for pair, terms in votes.items()} for at in range(6)}
    names = {"fMax": "max", "algSum": "algebraic", "eSum": "einstein"}
    cases = [case for case in recorded["cases"] if "error" not in case["weights"]]
    assert len(cases) == 18
    for case in cases:
        m = Ratings(experts).to_map(
            case["implication"].lower(), names[case["aggregation"]], case["defuzz"], resolution=0.05
        )
        expected = {tuple(pair.split(">")): weight for pair, weight in case["weights"].items()}
        assert m.edges == pytest.approx(expected, abs=1e-9), case


def test_r_fcm_simulations(reference, maps):
    cases = reference("r_fcm_simulate")["cases"]
    assert len(cases) == 108
    for case in cases:
        m = Map(maps[case["map"]]["W"]).with_inference(
            "r-fcm",
            rule=case["infer"].removesuffix("c"),
            transfer=case["transform"],
            gain=case["lambda"],
            steps=case["iter"] - 1,
        )
        ones = {name: 1 for name, value in zip(m.concepts, case["A0"], strict=True) if value == 1}
        run = m.simulate(case["A0"], ones if case["infer"].endswith("c") else None)
        assert_close(run.trajectory, case["trajectory"])
        assert (run.outcome == "fixed point") == case["converged"]


def test_fcmapper_scenarios_and_indices(reference, maps):
    for name, recorded in reference("r_fcmapper")["maps"].items():
        m = Map(maps[name]["W"]).with_inference("fcmapper")
        for case in recorded["clamped"]:
            result = m.scenario(dict(zip(case["concepts"], case["values"], strict=True)))
            assert_close(result.baseline.final, recorded["baseline"])
            assert_close(result.final, case["final"])
        s = m.structure()
        roles = map(len, (s.drivers, s.receivers, s.isolated, s.ordinary))
        ours = [s.edges, s.density, s.concepts, *roles, s.self_loops, s.edges_per_concept]
        theirs = [float(value) for value in recorded["matrix_indices"].values()]
        assert_close([*ours, s.complexity, s.fcmapper_hierarchy], theirs)
        for index, values in recorded["concept_indices"].items():
            assert_close(m.centrality()[index.lower()], values)


def test_mental_modeler_scenarios(reference, data):
    cases = reference("mental_modeler_scenarios")["cases"]
    assert len(cases) == 32
    for case in cases:
        m = Map.read(data / "maps" / case["map"])
        m = m.with_inference("mental-modeler", transfer=case["transfer"])
        result = m.scenario([value or np.nan for value in case["clamps"]])
        for run, expected in [
            (result.baseline, case["baseline"]),
            (result.result, case["scenario"]),
        ]:
            # Where Mental Modeler never stops, we say so.
            assert (run.outcome == "fixed point") == (expected is not None)
            if expected is not None:
                assert_close(run.final, expected)


def test_mmp_files_match_an_independent_parse(reference, data):
    parsed = reference("mmp_parsed")["maps"]
    assert parsed.keys() == {path.name for path in (data / "maps").glob("*.mmp")}
    for name, expected in parsed.items():
        m = Map.read(data / "maps" / name)
        assert m.weights.tolist() == expected["W"]
        assert [m.drawing.concepts[each]["id"] for each in m.concepts] == expected["ids"]
        for ours, theirs in zip(m.concepts, expected["names"], strict=True):
            assert ours.removesuffix(" (2)") == (theirs.strip() or "Concept 6")
