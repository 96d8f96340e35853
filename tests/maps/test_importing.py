"""Every column of an edge list is read or named, and other scales and layouts come in as meant."""

import json
import logging

import numpy as np
import pytest

from mrfcm import InputError, Map
from mrfcm.cells.write import write_workbook

FARM = {("rain", "crops"): 0.8, ("pests", "crops"): -0.7}


@pytest.fixture
def file(tmp_path):
    def write(text, name="edges.csv"):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return tmp_path / name

    return write


def signed_by(heading, plus, minus):
    return f"From,To,{heading},Strength\nrain,crops,{plus},0.8\npests,crops,{minus},0.7\n"


@pytest.mark.parametrize(
    "column",
    [
        ("Type", "+", "-"),
        ("Type", "Same", "Opposite"),
        ("Direction", "1", "-1"),
        ("Vorzeichen", "(+)", "(\u2212)"),
        ("Effect", "increases", "decreases"),
        ("Influence", "+", "-"),
        ("", "s", "o"),
        ("Link type", "", "negative"),
    ],
)
def test_signs_are_found_under_any_heading(file, column):
    assert Map.read(file(signed_by(*column))).edges == FARM


@pytest.mark.parametrize(
    "column",
    [("Art", "fördernd", "hemmend"), ("Type", "", "-"), ("Type", "1", "2"), ("inverse", "", "x")],
)
def test_what_may_be_signs_is_refused_until_it_is_ignored(file, column):
    path = file(signed_by(*column))
    with pytest.raises(InputError, match=f"'{column[0]}' may hold the signs"):
        Map.read(path)
    assert Map.read(path, ignore=[column[0]]).edges["pests", "crops"] == 0.7


def test_a_sign_turns_a_whole_interval(file):
    m = Map.read(file("from,to,sign,low,high\na,b,-,0.2,0.6\n"))
    assert (m.edges["a", "b"], m.spread.edges[0].low, m.spread.edges[0].high) == (-0.4, -0.6, -0.2)


@pytest.mark.parametrize("heading", ["evidence", "low", "Type", "page"])
def test_a_column_that_is_not_read_is_named(file, caplog, heading):
    text = f"From,To,Weight,{heading}\nrain,crops,0.8,0.1\npests,crops,-0.7,0.3\n"
    assert Map.read(file(text)).edges == FARM
    assert f"'{heading}' is left out" in caplog.text


@pytest.mark.parametrize("heading", ["lag", "Delay (months)", "time_lag"])
def test_lags_are_refused(file, heading):
    with pytest.raises(InputError, match="gives lags"):
        Map.read(file(f"from,to,weight,{heading}\na,b,0.8,3\nb,c,-0.5,1\n"))


@pytest.mark.parametrize("heading", ["User_ID", "respondentName", "Teilnehmer", "ID", "pid"])
def test_participants_are_found_under_any_heading(file, heading):
    rows = "".join(f"u{k},rain,crops,1\n" for k in range(4)) + "u0,pests,crops,-1\n"
    group = Map.combine(file(f"{heading},From,To,Weight\n{rows}"))
    assert group.edges == {("rain", "crops"): 1, ("pests", "crops"): -0.25}


def test_a_column_that_may_tell_maps_apart_is_not_pooled(file):
    path = file("Bauer,From,To,Weight\nu1,a,b,-1\nu2,a,b,-1\nu3,b,c,1\n")
    with pytest.raises(InputError, match="'Bauer' differs between rows of the same edge"):
        Map.read(path)
    assert list(Map.read_all(path, columns={"participant": "Bauer"})) == ["u1", "u2", "u3"]


def test_people_with_no_edge_in_common_are_not_combined_as_one(file):
    path = file("Farmer,From,To,Weight\nA,a,b,1\nA,b,c,-1\nB,c,d,1\n")
    with pytest.raises(InputError, match="If the column 'Farmer' names the participants"):
        Map.combine(path)


def test_a_list_of_people_or_another_map_is_not_taken_for_the_nodes(tmp_path):
    edges = {"source concept": [1, 1], "target concept": [2, 3], "weight": [0.5, -1]}
    people = {"id": [1, 2, 3, 4], "name": ["Ann", "Bo", "Cy", "Di"]}
    nodes = {"id": [1, 2, 3], "name": ["a", "b", "c"]}
    write_workbook({"1": edges, "2": edges, "Who": people, "What": nodes}, tmp_path / "all.xlsx")
    assert Map.read(tmp_path / "all.xlsx", "1").concepts == ["a", "b", "c"]


def test_columns_can_be_named_and_weights_scaled(file, cli, tmp_path):
    path = file("Von,Nach,Source,Stärke\nrain,crops,a book,3\npests,crops,a talk,-1\n")
    columns = {"source": "Von", "target": "Nach", "weight": "Stärke"}
    with pytest.raises(InputError, match="scale=3"):
        Map.read(path, columns=columns)
    with pytest.raises(InputError, match="Did you mean 'Stärke'"):
        Map.read(path, columns=columns | {"weight": "Starke"})
    options = [part for pair in columns.items() for part in ("--column", "=".join(pair))]
    assert cli("convert", path, *options, "--scale", "3", "--out", tmp_path / "m.json").status == 0
    assert list(Map.read(tmp_path / "m.json").edges.values()) == [1, -1 / 3]


def test_a_matrix_on_a_scale_of_numbers_or_words(file):
    assert Map.read(file(",a,b\na,0,-2\nb,1,0\n"), scale=2).weights.tolist() == [[0, -1], [0.5, 0]]
    worded = Map.read(file(",a,b\na,,++\nb,Weak,\n"), scale={"++": 0.6, "weak": 0.2})
    assert worded.weights.tolist() == [[0, 0.6], [0.2, 0]]


@pytest.mark.parametrize(
    "text",
    [
        "from,to,l,m,u\na,b,0.1,0.2,0.9\n",
        'from,to,weight\na,b,"(0.1, 0.2, 0.9)"\n',
        ',a,b\na,0,"[0,1; 0,2; 0,9]"\nb,0,0\n',
    ],
)
def test_a_triangular_weight_is_its_centroid_and_is_drawn_from_its_triangle(file, text, tmp_path):
    Map.read(file(text)).write(tmp_path / "back.csv", edge_list=True)
    m = Map.read(tmp_path / "back.csv")
    assert m.edges == {("a", "b"): pytest.approx(0.4)}
    drawn = m.spread.draw(np.random.default_rng(0), 4000)
    assert (drawn < 0.2).mean() == pytest.approx(0.1 / 0.8, abs=0.02)


def test_a_sheet_of_nodes_gives_labels_groups_and_lone_concepts(tmp_path):
    nodes = {"Id": [1, 2, 3, 4], "Label": ["rain", "crops", "pests", "luck"]}
    nodes |= {"Category": ["weather", "farm", "farm", None], "Notes": ["in spring", *[None] * 3]}
    edges = {"Source": [1, 3], "Target": [2, 2], "Weight": [0.8, -0.7]}
    write_workbook({"Nodes": nodes, "Edges": edges}, tmp_path / "gephi.xlsx")
    m = Map.read(tmp_path / "gephi.xlsx")
    assert (m.edges, m.concepts[-1]) == (FARM, "luck")
    m.write(tmp_path / "farm.mmp")
    drawing = Map.read(tmp_path / "farm.mmp").drawing
    rain = drawing.concepts["rain"]
    assert (drawing.groups[rain["group"]], rain["notes"]) == ("weather", "in spring")


def test_mental_modelers_unset_weights_and_labels_in_notes(file, caplog):
    arrows = [{"id": "2", "influence": "undefined"}]
    concepts = [{"id": "1", "name": "C1", "notes": "rain", "relationships": arrows}]
    path = file(json.dumps({"concepts": [*concepts, {"id": "2", "name": "crops"}]}), "m.mmp")
    assert Map.read(path).edges == {}
    assert "drawn with no weight, and so no edge: 'C1 -> crops'" in caplog.text
    assert Map.read(path, unset=0.5, columns={"label": "notes"}).edges == {("rain", "crops"): 0.5}


@pytest.mark.parametrize(
    "blank",
    [
        {"": ["rain", "crops"], "rain": [None, None], "crops": [None, None]},
        {"from": ["rain"], "to": ["crops"], "weight": [None]},
        {"from": [], "to": [], "weight": []},
    ],
)
def test_a_blank_sheet_is_left_out_with_a_note(tmp_path, caplog, blank):
    filled = {"from": ["rain"], "to": ["crops"], "weight": [0.8]}
    write_workbook({"P1": filled, "P2": blank}, tmp_path / "workshop.xlsx")
    assert Map.combine(tmp_path / "workshop.xlsx").edges == {("rain", "crops"): 0.8}
    assert "P2" in caplog.text


def test_repeated_notes_are_counted(file, caplog):
    rows = "".join(f"c{k},x,0.5\nC{k},y,-0.5\n" for k in range(40))
    with caplog.at_level(logging.INFO, "mrfcm"):
        Map.read(file("from,to,weight\n" + rows))
    assert len(caplog.messages) == 4
    assert caplog.messages[-1].endswith("(And 36 more like this.)")


def test_a_long_result_shows_the_largest_changes_first(file, cli):
    path = file("from,to,weight\n" + "".join(f"x,c{k},{k / 100}\n" for k in range(1, 61)))
    lines = cli("simulate", path, "--clamp", "x=0").out.splitlines()
    shown = [line.split()[0] for line in lines if line[:1] == "c" and line[1].isdigit()]
    assert shown == [f"c{k}" for k in range(60, 36, -1)]
