"""Python, the estimators and the command line offer the one list of settings."""

import ast
import inspect
import re
from dataclasses import fields
from pathlib import Path

import pytest

import mrfcm
from mrfcm.datasets import make_planted
from mrfcm.model.options import FitOptions

DEFAULTS = {each.name: each.default for each in fields(FitOptions)}
# An estimator gets these from X, y and `sample_weight`, which are in memory.
GIVEN_TO_FIT = {"target", "task", "weights", "until", "memory"}


@pytest.mark.parametrize("caller", [mrfcm.fit, mrfcm.evaluate, mrfcm.MapClassifier])
def test_a_signature_has_every_setting_with_its_default(caller):
    defaults = {name: each.default for name, each in inspect.signature(caller).parameters.items()}
    wanted = DEFAULTS.keys() - (GIVEN_TO_FIT if inspect.isclass(caller) else set())
    assert {name: defaults[name] for name in wanted} == {name: DEFAULTS[name] for name in wanted}


def test_the_docstring_of_fit_describes_every_setting():
    described = re.findall(r"^ +([\w, ]+): ", mrfcm.fit.__doc__, re.MULTILINE)
    assert DEFAULTS.keys() <= {name for line in described for name in line.split(", ")}


@pytest.mark.parametrize("command", ["fit", "evaluate"])
def test_a_command_offers_every_setting(command, cli):
    offered = set(re.findall(r"--([a-z-]+)", cli(command, "--help").out))
    assert {name.replace("_", "-") for name in DEFAULTS} <= offered


def test_a_message_names_a_setting_as_its_reader_would_type_it(cli, tmp_path):
    customers = make_planted(200).frames["customers"]
    customers.assign(copy=customers["churned"]).to_csv(tmp_path / "t.csv", index=False)
    with pytest.raises(mrfcm.LeakError, match=r'give ignore=\["t.copy"\]'):
        mrfcm.fit(tmp_path, "t.churned")
    assert "give --ignore t.copy" in cli("fit", tmp_path, "--target", "t.churned").err


def test_only_the_command_line_spells_out_options():
    source, found = Path(mrfcm.__file__).parent, []
    for file in source.rglob("*.py"):
        if file.parent.name != "cli" and file.name != "errors.py":
            texts = (
                n.value
                for n in ast.walk(ast.parse(file.read_text("utf-8")))
                if isinstance(n, ast.Constant)
            )
            plain = (re.sub("`[^`]*`?", "", text) for text in texts if isinstance(text, str))
            found += [
                (file.name, text) for text in plain if re.search(r"(?<![\w-])--[a-z]{2}", text)
            ]
    assert found == []
