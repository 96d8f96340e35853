import json
from xml.etree import ElementTree

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from mrfcm import InputError, Map
from mrfcm.cells.write import write_workbook
from mrfcm.maps.concepts import Scaling
from mrfcm.maps.ratings import Ratings

EDGES = {("a", "b"): 0.5, ("b", "c"): -0.25, ("c", "a"): 1.0}
FORMATS = [".json", ".mmp", ".graphml", ".csv", ".tsv", ".xlsx", "edges.csv", "edges.xlsx"]
AWKWARD = [
    "=1+1",
    'say "hi", <b>',
    "two\nlines",
    "NA",
    "007",
    "Ærø; ü",
    "target",
    "source",
    "alone",
]


@pytest.fixture
def opened(tmp_path):
    def read(text, name="map.csv", sheet=None):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return Map.read(tmp_path / name, sheet)

    return read


def written_and_read(m, folder, ending):
    path = folder / f"map{ending}"
    m.write(path, edge_list=ending.startswith("edges"))
    return Map.read(path)


@pytest.mark.parametrize(
    "text",
    [
        ",a,b,c\na,0,0.5,0\nb,0,0,-0.25\nc,1,0,0\n",
        "who,a,b,c\nc,1,0,0\na,0,0.5,0\nb,0,0,-0.25\n",
        "\ufeff;a;b;c\r\na;;0,5;\r\nb;;;-0,25\r\nc;1,000;;\r\n",
        "Our map\n\n,,a,b,c,\n,a,-,.5,-,\n\n,b,-,-,\u22120.25,\n,c,+1,-,-,\nDrawn in May\n",
        ",a,b,c,kept\na,0,0.5,0,true\nb,0,0,-0.25,false\nc,1,0,0,true\n",
        ",a,b,c\na,,0.5\nb,,,-0.25\nc,1\n",
        '"a","b","c"\n"a",0,0.5,0\n"b",0,0,-0.25\n"c",1,0,0\n',
        "a,b,c\n0,0.5,0\n0,0,-0.25\n1,0,0\n",
        "Weight,To,From,note\n0.5,b,a,x\n-0.25,c,b,\n1,a,c,\n1,a,c,again\n",
        "a,b,,c\n0,0.5,A,0\n0,0,B,-0.25\n1,0,C,0\n",
        "no.,name,a,b,c\n1,a,0,0.5,0\n2,b,0,0,-0.25\n3,c,1,0,0\n",
        "from,to,weight\na,b,0.5\nb,C,-0.25\nc,A,1\n",
        "a,b,0.5\nb,c,-0.25\nc,a,1\n",
        "Ursache;Wirkung;Gewicht\na;b;0,5\nb;c;-0,25\nc;a;1\n",
    ],
)
def test_the_same_map_however_it_was_saved(opened, text):
    assert opened(text).edges == EDGES


@pytest.mark.parametrize(
    ("text", "concepts"),
    [
        ("0,0.5,0\n0,0,-0.25\n0,0,0\n", ["C1", "C2", "C3"]),
        (",0.5,\n,,-0.25\n,,\n", ["C1", "C2", "C3"]),
        (",0,1,2\n2,0,0,0\n0,0,0.5,0\n1,0,0,-0.25\n", ["0", "1", "2"]),
        ("0,1,2\n0,0.5,0\n0,0,-0.25\n0,0,0\n", ["0", "1", "2"]),
    ],
)
def test_matrices_of_nothing_but_numbers(opened, text, concepts):
    m = opened(text)
    assert m.concepts == concepts
    assert m.weights.tolist() == [[0, 0.5, 0], [0, 0, -0.25], [0, 0, 0]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (",a,b\na,0,1.5\nb,0,0\n", r"line 2, column 3 \(from 'a' to 'b'\): the weight 1.5"),
        (",a,b\na,0,high\nb,0,0\n", "line 2, column 3.*'high' is not a number"),
        (",a,b\na,0,1\nb,#REF!,0\n", "line 3, column 2.*not a number"),
        (",a,b\na,0%,1%\nb,0%,0%\n", "not a number"),
        (",rain,crop\nrain,0,1\ncrops,1,0\n", "line 3.*Did you mean 'crop'"),
        (",a,b,Total\na,0,1,1\nb,0,0,0\n", "'Total' has numbers"),
        (",a,b\na,0,1,0.5\nb,0,0\n", "no label"),
        (",a,b\na,1\nb,0,0\n", "line 2 has too few cells"),
        (",a,a\na,0,1\nb,0,0\n", "'a' is there twice"),
        ("0,1,0\n0,0,1\n", "2 rows of 3"),
        ("from,to,weight\na,b,1\na,b,0.5\n", "line 3.*twice"),
        ("from,to,weight\na,b,\n", "line 2.*no weight"),
        ("from,to,weight\na,b,2\n", "line 2, column 3"),
        ("from,to\na,b\n", "No column 'weight'"),
        ("from,to,+H,+M\na,b,1,1\n", "Mark one term"),
        ("from,to,rating\na,b,+H\nb,a,+X\n", r"line 3, column 3: No term '\+X'"),
        ("", "empty"),
    ],
)
def test_a_doubtful_table_is_refused_with_its_cause(opened, text, message):
    with pytest.raises(InputError, match=message):
        opened(text)


@pytest.mark.parametrize("ending", FORMATS)
@pytest.mark.parametrize("names", [AWKWARD, ["only"], ["1", "0"], ["a", "A"]])
def test_names_order_and_weights_survive_every_format(tmp_path, ending, names):
    size = len(names)
    weights = np.random.default_rng(0).uniform(-1, 1, (size, size)).round(15)
    if size > 2:
        weights[-1] = weights[:, -1] = weights[2] = 0
    back = written_and_read(Map(weights, names), tmp_path, ending)
    assert back.concepts == names
    assert back.weights.tolist() == weights.tolist()


def test_json_keeps_everything_and_other_formats_say_what_they_drop(tmp_path, caplog):
    m = Map.combine([Map.from_edges(EDGES), Map.from_edges({("a", "c"): 0.1})], missing="skip")
    m = m.with_inference("fcmpy").replace(
        transfer=["tanh", "logistic", "sign"],
        gain=[1, 2, 1 / 3],
        bias=0.1,
        scaling=Scaling((0, 1, 2), (3, 4, 5)),
        confidence=np.full((3, 3), 0.7),
    )
    back = written_and_read(m, tmp_path, ".json")
    for field in ("transfer", "bias", "scaling", "conventions", "spread", "edges"):
        assert getattr(back, field) == getattr(m, field)
    assert np.array_equal(back.confidence, m.confidence)
    assert np.array_equal(back.gain, m.gain)
    assert not caplog.text
    m.write(tmp_path / "map.csv")
    assert "transfer, gain, bias, conventions, scaling, confidence, spread" in caplog.text


def test_an_edge_list_keeps_intervals_and_confidence(tmp_path):
    m = Map.from_edges(EDGES).with_margin(0.25).replace(confidence=np.eye(3))
    back = written_and_read(m, tmp_path, "edges.csv")
    assert set(m.spread.edges) <= set(back.spread.edges)
    assert np.array_equal(back.confidence, m.confidence)


@pytest.mark.parametrize("ending", [".json", "edges.csv"])
def test_a_large_map_stays_sparse_through_a_file(tmp_path, ending):
    m = Map(sparse.eye_array(3000, k=1) * -0.5)
    back = written_and_read(m, tmp_path, ending)
    assert sparse.issparse(back.weights)
    assert (back.weights != m.weights).nnz == 0


def test_a_workbook_has_a_sheet_a_participant(tmp_path):
    path, maps = tmp_path / "group.xlsx", {"Ann": Map.from_edges(EDGES), "Bo": Map([[0.5]])}
    Map.write_all(maps, path)
    assert {k: m.edges for k, m in Map.read_all(path).items()} == {
        k: m.edges for k, m in maps.items()
    }
    assert Map.read(path, "Ann").edges == EDGES
    with pytest.raises(InputError, match="2 maps: 'Ann', 'Bo'"):
        Map.read(path)
    with pytest.raises(InputError, match="Did you mean 'Ann'"):
        Map.read(path, "Anne")


def test_a_sheet_of_notes_is_passed_over_and_a_bad_cell_is_named(tmp_path):
    matrix = pd.DataFrame({"x": ["a", "b"], "a": [0, 7], "b": [1, 0]})
    write_workbook({"Notes": {"Read me": ["Drawn in May"]}, "Map": matrix}, tmp_path / "map.xlsx")
    with pytest.raises(InputError, match="sheet 'Map', cell B3"):
        Map.read(tmp_path / "map.xlsx")


def test_an_edge_list_may_hold_several_participants(opened):
    assert opened("expert,from,to,weight\nAnn,a,b,1\nBo,a,b,-1\n", sheet="Bo").edges == {
        ("a", "b"): -1
    }


def test_ratings_open_in_either_layout(opened):
    marked = opened("Expert,From,To,+M,+H,unsure\nAnn,a,b,1,,\nBo,a,b,0,x,\nBo,b,a,,,1\n")
    listed = opened("Expert,From,To,Rating\nAnn,a,b,+M\nBo,a,b,+h\nBO,b,a,unsure\n")
    assert marked.edges == listed.edges == {("a", "b"): 0.625}


def test_terms_may_be_called_low_and_high(tmp_path):
    (tmp_path / "votes.csv").write_text("From,To,low,high,why\na,b,,1,it rains\n")
    scale = {"low": (0, 0.2, 0.4), "high": (0.6, 0.8, 1)}
    assert Ratings.read(tmp_path / "votes.csv", scale).to_map().edges == {("a", "b"): 0.8}


MMP = """<?xml version="1.0"?>{}<mentalModeler><concepts>
<concept><id>4</id><name>{}</name><x>10</x><relationships>
  <relationship><id>9</id><influence>{}</influence></relationship>
  <relationship><id>5</id><influence>1</influence></relationship></relationships></concept>
<concept><id>9</id><name>crop</name><relationships/></concept></concepts>
<scenarios><scenario><name>dry</name><concepts>
  <concept><id>4</id><influence>L-</influence></concept></concepts></scenario></scenarios>
</mentalModeler>"""


def test_mmp_letters_scenarios_and_layout(opened, tmp_path):
    m = opened(MMP.format("", "rain", "M+"), "map.mmp")
    assert m.edges == {("rain", "crop"): 0.62}
    assert m.drawing.clamp_of("dry") == {"rain": -0.25}
    m.with_edges({("crop", "rain"): 0.1}).write(tmp_path / "back.mmp")
    rain, crop = json.loads((tmp_path / "back.mmp").read_text())["concepts"]
    assert (rain["id"], rain["x"], crop["relationships"][0]["id"]) == ("4", "10", "4")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (MMP.format('<!DOCTYPE m [<!ENTITY e "rain">]>', "&e;", "1"), "entities"),
        (MMP.format("", "rain", "3"), "from 'rain' to 'crop'"),
        (MMP.format("", "rain", "1")[:200], "damaged"),
        ('{"format": "mrfcm-map", "version": 99}', "version 99"),
        ('{"format": "mrfcm-map", "version": 1, "map": {}}', "damaged"),
        ('{"format": "mrfcm-model"}', "not a flat map"),
        ("[1, 2]", "not a map"),
        ("", "damaged"),
    ],
)
def test_a_bad_document_is_refused_with_its_cause(opened, text, message):
    with pytest.raises(InputError, match=message):
        opened(text, "map.mmp")


def test_networkx_both_ways():
    m = Map.from_edges(EDGES).replace(gain=[1, 2, 3], rule="kosko")
    graph = m.to_networkx()
    assert nx.to_numpy_array(graph).tolist() == m.weights.tolist()
    assert Map.from_networkx(graph).to_record() == m.to_record()
    with pytest.raises(InputError, match="no number as 'weight'"):
        Map.from_networkx(nx.DiGraph([(1, 2)]))


def test_names_stay_text_in_dot_and_graphml(tmp_path):
    m = Map.from_edges({('a"]; x\\', "<b>&"): -0.5})
    m.write(tmp_path / "map.dot")
    assert r'"a\"]; x\\" -> "<b>&" [label="-0.5"' in (tmp_path / "map.dot").read_text()
    m.write(tmp_path / "map.graphml")
    nodes = ElementTree.parse(tmp_path / "map.graphml").findall(".//{*}node")
    assert [node.get("id") for node in nodes] == m.concepts


def test_every_real_map_opens_and_survives_writing(data, tmp_path):
    sheets = {"norw_trench.xlsx": "NorwTrench_eng", "pyfcm_13_participants.xlsx": "P15"}
    paths = [path for path in (data / "maps").iterdir() if path.suffix != ".md"]
    assert len(paths) == 23
    for path in paths:
        m = Map.read(path, sheets.get(path.name))
        for ending in FORMATS:
            back = written_and_read(m, tmp_path, ending)
            assert back.concepts == m.concepts, (path.name, ending)
            np.testing.assert_allclose(back.weights, m.weights, rtol=1e-15 * ("xlsx" in ending))
            if ending == ".json" or ending == path.suffix == ".mmp":
                assert back.drawing == m.drawing


def test_real_matrices_match_a_plain_reading(data):
    for name in ("kattegat.csv", "norw_trench.csv", "south_north_sea.csv"):
        expected = pd.read_csv(data / "maps" / name, sep=";", index_col=0).fillna(0)
        pd.testing.assert_frame_equal(
            Map.read(data / "maps" / name).to_frame(), expected, check_dtype=False
        )
    with pytest.raises(InputError, match=r"cell A11.*No column 'Corals'"):
        Map.read(data / "maps" / "norw_trench.xlsx", "Original data")


@pytest.mark.parametrize(
    "text",
    [
        "from,to,sign,weight\na,b,-,0.5\nb,c,+,0.2\n",
        "from,to,polarity,strength\na,b,Negative,0.5\nb,c,positive,0.2\n",
        "From,To,Type,Weight\na,b,negative,0.5\nb,c,Directed,0.2\n",
        "target concept,source concept,edge_weight\nb,a,-0.5\nc,b,0.2\n",
    ],
)
def test_an_edge_lists_headings_give_direction_and_sign(tmp_path, text):
    (tmp_path / "edges.csv").write_text(text)
    assert Map.read(tmp_path / "edges.csv").edges == {("a", "b"): -0.5, ("b", "c"): 0.2}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("from,to,sign,weight\na,b,+,-0.5\n", "line 2, column 3: the sign is"),
        ("from,to,sign,weight\na,b,down,0.5\n", "'down' is not a sign"),
        ("Source,Target,Type,Weight\na,b,Undirected,0.5\n", "needs a direction"),
        ("from,to,weight\na,#REF!,0.5\n", "line 2, column 2: #REF! is not a concept"),
        (",a,#REF!\na,0,0.5\n#REF!,0,0\n", "#REF! is not a concept"),
        ("a,b\n#DIV/0!,0.5\n#DIV/0!,0\n", "line 2, column 1 .*'#DIV/0!' is not a number"),
    ],
)
def test_cells_that_would_give_a_wrong_edge_are_named(tmp_path, text, message):
    (tmp_path / "map.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        Map.read(tmp_path / "map.csv")
