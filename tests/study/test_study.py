import json
from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from mrfcm import InputError, Map, Study
from mrfcm.cells.write import write_workbook
from mrfcm.datasets import write_workshop

AB, BC, CD = ("a", "b"), ("b", "c"), ("c", "d")
MAPS = {
    "Ann": Map.from_edges({AB: 0.9, BC: 0.6}),
    "Bo": Map.from_edges({AB: 0.3}, ["a", "b", "c"]),
    "Cy": Map.from_edges({AB: 0.6, CD: -0.3}),
    "Di": Map.from_edges({BC: -0.6}),
}
ROLES = {"Ann": "farmer", "Bo": "Farmer", "Cy": "farmer", "Di": "fisher"}
LINEAR = {"rule": "kosko", "transfer": "identity"}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def study():
    return Study(MAPS, {who: {"role": role} for who, role in ROLES.items()})


@pytest.fixture
def coded(folder):
    def code(text, **maps):
        (folder / "codes.csv").write_text(text)
        return Study({who: Map.from_edges(e) for who, e in maps.items()}, codebook="codes.csv")

    return code


@pytest.mark.parametrize(
    "text",
    [
        "name,concept,sign\npollution,quality,-\ndearth,fish,opposite\n",
        "Concept;Alias;Reversed\nquality;Pollution;yes\nfish;dearth;x\n",
        "Our codes\n\noriginal name,code,polarity\npollution,quality,-1\ndearth,fish,neg\n",
    ],
)
def test_merging_with_an_opposite_reverses_its_edges(coded, text):
    edges = {("farms", "pollution"): 0.5, ("pollution", "dearth"): 0.4}
    assert coded(text, P=edges).maps["P"].edges == {
        ("farms", "quality"): -0.5,
        ("quality", "fish"): 0.4,
    }


def test_condensing_averages_the_edges_between_categories(coded):
    text = "name,concept,sign,category\nshowers,rain,,weather\ndrought,,-,weather\ncrops,,,farm\n"
    edges = {("showers", "crops"): 0.8, ("drought", "crops"): -0.4, ("showers", "drought"): -1}
    condensed = coded(text, P=edges | {("crops", "luck"): 0.1}).condensed()
    assert condensed.maps["P"].edges == pytest.approx(
        {("weather", "farm"): 0.6, ("farm", "luck"): 0.1}
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name,concept\na,x\na,y\n", "line 3: an earlier row"),
        ("name,concept\na,x\nx,y\n", "final name"),
        ("name,concept,sign\na,x,maybe\n", "line 2: 'maybe' is not a sign"),
        ("name,concept,sign\na,,-\n", "of which 'a' is the opposite"),
        ("name,concept,umkehren\na,x,yes\n", "'umkehren' may say which names are opposites"),
        ("name,category\na,x\na,y\n", "in both 'x' and 'y'"),
        ("one,two\na,x\n", "not a codebook"),
    ],
)
def test_a_doubtful_codebook_is_refused_with_its_cause(coded, text, message):
    with pytest.raises(InputError, match=message):
        coded(text, P={AB: 1})


def test_near_matches_are_suggested_and_never_applied():
    usual = {("employment", "zone 1"): 1, ("water quality", "export"): 1, ("expert", "export"): 1}
    odd = {("unemployment", "zone 2"): 1, ("quality, water", "exports"): 1}
    study = Study(
        {"A": Map.from_edges(usual), "B": Map.from_edges(usual), "C": Map.from_edges(odd)}
    )
    assert {tuple(row[:3]) for row in study.suggestions().to_numpy()} == {
        ("unemployment", "employment", "-"),
        ("quality, water", "water quality", "+"),
        ("exports", "export", "+"),
    }
    assert study.maps["C"].edges == odd


def test_attributes_come_from_a_file_a_frame_a_sheet_or_the_edge_list(folder):
    rows = [(who, ROLES[who], *pair, w) for who, m in MAPS.items() for pair, w in m.edges.items()]
    edges = pd.DataFrame(rows, columns=["user", "role", "from", "to", "weight"])
    edges.to_csv("edges.csv", index=False)
    people = pd.DataFrame({"age": 40, "role": ROLES.values(), "code": map(str.lower, ROLES)})
    people.to_csv("people.csv", index=False)
    sheets = {who: own[["from", "to", "weight"]] for who, own in edges.groupby("user")}
    write_workbook(sheets | {"Who": people[["code", "role", "age"]]}, "maps.xlsx")
    for study in (
        Study.read("edges.csv"),
        Study.read("maps.xlsx"),
        Study(MAPS, "people.csv"),
        Study(MAPS, pd.DataFrame({"role": ROLES})),
    ):
        assert study.groups("Role") == {"farmer": ["Ann", "Bo", "Cy"], "fisher": ["Di"]}


def test_a_participant_with_no_row_is_refused():
    with pytest.raises(InputError, match=r"no row for 'Di'.+Its rows for 'Dee' have no map"):
        Study(MAPS, {who: {"role": "x"} for who in ("Ann", "Bo", "Cy", "Dee")})


def test_metrics_and_centrality_by_hand(study):
    ann, bo = (study.metrics().loc[who] for who in ("Ann", "Bo"))
    assert ann[["role", "concepts", "edges", "drivers", "ordinary"]].tolist() == [
        "farmer",
        3,
        2,
        1,
        1,
    ]
    assert (bo["isolated"], bo["density"], ann["mean_strength"]) == (1, 1 / 9, 0.75)
    row = study.centrality("role").set_index(["concept", "group"]).loc["c", "farmer"]
    assert row[["mentions", "indegree", "outdegree"]].tolist() == pytest.approx([2, 0.2, 0.1])
    assert row["high"] == pytest.approx(
        stats.ttest_1samp([0.6, 0, 0.3], 0).confidence_interval().high
    )
    edges = study.summary("role").set_index(["measure", "group"]).loc["edges", "farmer"]
    assert edges.tolist() == pytest.approx([3, 5 / 3, np.std([2, 1, 2], ddof=1)])


def test_accumulation_is_the_mean_over_every_order(study):
    sets = [set(m.edges) for m in MAPS.values()]
    curves = [[len(set().union(*o[:n])) for n in range(1, 5)] for o in permutations(sets)]
    found = study.accumulation()
    assert found["edges"].tolist() == pytest.approx(np.mean(curves, axis=0))
    assert found["edges_low"].tolist() == np.min(curves, axis=0).tolist()
    assert found["edges_high"].tolist() == np.max(curves, axis=0).tolist()


def test_pruning_leaves_the_other_weights_as_they_were(study):
    assert study.pruned(mentions=2).concepts == ["a", "b", "c"]
    assert set(study.pruned(edge_mentions=3).aggregate().edges) == {AB}
    strong = study.pruned(weight=0.1)
    assert strong.aggregate().edges == pytest.approx({AB: 0.45})
    assert strong.metrics().loc["Di", "edges"] == 0
    assert study.pruned().maps["Bo"].concepts == ["a", "b"]
    assert study.pruned(isolated=False).maps["Bo"].concepts == ["a", "b", "c"]


def test_two_stages_give_each_group_the_same_say(study):
    assert study.aggregate().edges == Map.combine(MAPS).edges
    assert study.aggregate("role").edges == pytest.approx({AB: 0.3, BC: -0.2, CD: -0.05})
    assert study.where("role", "FISHER").aggregate().edges == {BC: -0.6}


def test_distances_agree_with_comparing_two_maps(study):
    for first, second in permutations(MAPS, 2):
        compared = MAPS[first].compare(MAPS[second])
        assert study.distances().loc[first, second] == pytest.approx(compared.distance)
        assert study.distances("edges").loc[first, second] == pytest.approx(
            1 - compared.edge_overlap
        )
    assert study.distances("concepts").loc["Bo", "Cy"] == 0.5


def test_a_scenario_runs_on_the_maps_that_people_drew(study):
    study = study.with_inference(**LINEAR)
    run = study.scenario({"A": 1})
    assert run.changes["c"].tolist() == pytest.approx([0.54, 0, 0, 0])
    b = run.to_frame().iloc[0]
    assert b[["concept", "counted", "named", "rises"]].tolist() == ["b", 4, 3, 3]
    interval = stats.ttest_1samp([0.9, 0.3, 0.6, 0], 0).confidence_interval()
    assert b[["change", "low", "high"]].tolist() == pytest.approx([0.45, *interval])
    assert run.trajectories.loc["all", "c"].tolist()[:4] == pytest.approx([0, 0, 0.135, 0.135])
    skipped = study.scenario({"a": 1}, by="role", missing="skip").to_frame()
    c = skipped.set_index(["concept", "group"]).loc["c"]
    assert run.by_participant().query("concept == 'c'")["participant"].tolist() == ["Ann", "Cy"]
    assert c["counted"].tolist() == [2, 0]
    assert c.loc["farmer", ["change", "group_map"]].tolist() == pytest.approx([0.27, 0.36])
    with pytest.raises(InputError, match="Did you mean 'a'"):
        study.scenario({"aa": 1})


def test_a_workbook_goes_to_tables_tests_and_figures(cli, folder, monkeypatch):
    monkeypatch.setattr("mrfcm.study.results.PICTURES", (".pdf",))
    write_workshop("in")
    given = ["in/maps.xlsx", "--scale", "3", "--participants", "in/people.csv", "--by", "group"]
    run = cli("study", *given, "--clamp", "regulation=1", "--out", "out", "--json")
    found = json.loads(run.out)
    assert {path.name for path in (folder / "out").iterdir()} == set(found["files"])
    assert {"tests.csv", "scenario.pdf", "map_1_farmers.json"} < set(found["files"])
    assert len(pd.read_csv("out/metrics.csv")) == 30
    # Of the workbook's other names, only these two are more than a slip of the pen.
    suggested = Study.read("in/maps.xlsx", codebook="out/suggested_codebook.csv", scale=3)
    whole = Study.read("in/maps.xlsx", "in/people.csv", "in/codes.csv", scale=3)
    assert set(suggested.concepts) - set(whole.concepts) == {"rain", "water pollution"}
    assert whole.test("group").loc[0, "p_adjusted"] < 0.01 < whole.test("shore").loc[0, "p"]


def test_users_text_stays_text_and_inputs_stay_whole(folder, monkeypatch):
    monkeypatch.setattr("mrfcm.study.results.PICTURES", (".pdf",))
    text = "user,team,from,to,weight\nA,../$x^$,=1+1,$a_$,0.5\nB,_b,=1+1,$a_$,-1\n"
    (folder / "edges.csv").write_text(text)
    study = Study.read("edges.csv")
    with pytest.raises(InputError, match="one of the inputs"):
        study.write(".")
    assert [path.name for path in folder.iterdir()] == ["edges.csv"]
    assert "map_1_x.json" in study.write("out", "team", clamp={"=1+1": 0}).files
    assert "'=1+1" in (folder / "out" / "centrality.csv").read_text()


def test_a_real_workbook_of_13_participants(data):
    path = data / "maps" / "pyfcm_13_participants.xlsx"
    maps, study = Map.read_all(path), Study.read(path)
    assert study.metrics()["edges"].tolist() == [np.count_nonzero(m.weights) for m in maps.values()]
    assert study.suggestions().empty
    changes = study.scenario({"Concept 2": 0}).changes.loc["P1"]
    own = maps["P1"].scenario({"Concept 2": 0}).to_frame()["change"]
    assert changes.tolist() == pytest.approx(own[changes.index].tolist(), abs=1e-6)
