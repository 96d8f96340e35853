"""Each feature of a model, through Python and the command line, on a small and a large shop."""

import shutil
from collections.abc import Iterator
from pathlib import Path

from benchmarks.speed.bench import MRFCM, Bench, Data
from benchmarks.speed.cost import rounded
from benchmarks.speed.rows import Outcome, Row
from mrfcm.compiled import COMPILING

SIZES = (0.001, 0.025)  # 20,000 events and half a million


def rows(bench: Bench) -> Iterator[Row]:
    for size in SIZES:
        frames, files = bench.generated("shop", size), bench.generated("shop", size, "csv")
        out = bench.scratch / "out"
        fit = None
        for call, work, arguments in _features(files, bench.model_file(files), out):
            cost = bench.call(call, frames)
            fit = fit or cost
            ratio = None if cost is fit else bench.ratio(cost, fit)
            beside = ("one fit", Outcome(f"{rounded(ratio)} times as long")) if ratio else ()
            yield Row(f"{work}, in Python", frames.title, cost, *beside)
            for _ in range(2):  # The second time only if the first had something to compile.
                shutil.rmtree(out, ignore_errors=True)
                ended = bench.once([MRFCM, *arguments])
                if COMPILING not in ended.err:
                    break
            yield Row(f"{work}, `mrfcm {arguments[0]}`", f"{files.title}, CSV", ended.cost)


def _features(data: Data, model: Path, out: Path) -> list[tuple[str, str, list[object]]]:
    """Give the name of each call, its title, and the command that does the same."""
    source, table = data.folder, out / "table.csv"
    question = ["--entity", "customer", "--event", "event", "--none-within", "30d"]
    no_schema = model.with_name("empty.toml")
    no_schema.write_text('target = "customer.left"\n')
    return [
        ("fit", "fit", ["fit", source, "--no-evaluate", "--out", model]),
        ("evaluate", "evaluate", ["evaluate", source]),
        ("predict", "predict", ["predict", model, source, "--out", table]),
        ("explain", "explain one", ["explain", model, source, "--id", 1]),
        ("explain_all", "explain all", ["explain", model, source, "--out", table]),
        ("what_if", "what if", ["what-if", model, source, "--id", 1, "--times", "event.amount=2"]),
        ("report", "report", ["report", model, source, "--out", out / "report.html"]),
        ("label", "make labels", ["label", source, *question, "--out", out]),
        ("inspect", "infer the schema", ["inspect", source, "--schema", no_schema]),
    ]
