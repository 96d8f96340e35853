"""The manual's examples are run: every Python block, and every `mrfcm` line of a shell block."""

import doctest
import importlib
import pkgutil
import re
import shlex
from pathlib import Path

import pytest

import mrfcm
from scripts import api_reference

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(python|sh)\n(.*?)^```", re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize(
    "page", [p for p in PAGES if BLOCK.search(p.read_text("utf-8"))], ids=lambda p: p.name
)
@pytest.mark.usefixtures("few_refits")
def test_the_examples_of_a_page_run(page, tmp_path, monkeypatch, cli, request):
    blocks = BLOCK.findall(page.read_text("utf-8"))
    if any(re.search(r"(?<![\w/-])data/", code) for _, code in blocks):
        (tmp_path / "data").symlink_to(request.getfixturevalue("data"))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    names = {}
    for language, code in blocks:
        if language == "python":
            exec(compile(code, page.name, "exec"), names)
            continue
        for line in code.replace("\\\n", " ").splitlines():
            if line.startswith("mrfcm "):
                run = cli(*shlex.split(line, comments=True)[1:])
                assert run.status == 0, f"{line}\n{run.err}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_of_a_page_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_examples_in_docstrings_hold(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    source = Path(mrfcm.__file__).parent
    tried = 0
    for module in pkgutil.walk_packages(mrfcm.__path__, "mrfcm."):
        file = source.parent.joinpath(*module.name.split(".")).with_suffix(".py")
        if file.exists() and ">>>" in file.read_text("utf-8"):
            result = doctest.testmod(
                importlib.import_module(module.name), optionflags=doctest.ELLIPSIS
            )
            assert result.failed == 0, module.name
            tried += result.attempted
    assert tried


def test_the_api_reference_is_up_to_date():
    page = api_reference.PAGE.read_text("utf-8")
    assert page == api_reference.reference(), "Run `make api`."
    assert set(re.findall(r"^## (\w+)", page, re.MULTILINE)) == set(mrfcm.__all__)


def test_each_equation_names_code_that_exists():
    page = (ROOT / "docs" / "method.md").read_text("utf-8")
    table = page.split("## From equation to code")[1].split("\n## ")[0]
    names = re.findall(r"`(\w+\.[\w.]+)`", table)
    assert len(names) > 14
    for name in names:
        assert callable(pkgutil.resolve_name(f"mrfcm.{name}")), name
