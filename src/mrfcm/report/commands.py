"""The commands that a model's page offers, quoted for a POSIX shell."""

import os
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from mrfcm.errors import setting, spelled_for_the_shell
from mrfcm.evaluation.splits import Splitting
from mrfcm.model.model import Model
from mrfcm.model.settings import Settings, learner_settings
from mrfcm.tables.database import Database


@dataclass(frozen=True)
class Commands:
    model: Model
    source: str = "SOURCE"
    model_file: str = "MODEL"
    page: str = "report.html"

    @classmethod
    def of(cls, model: Model, source: object, model_file: Path | None, page: Path) -> "Commands":
        """Paths are written as they were given. A server's URL may hold a password, so is not."""
        if isinstance(source, Database) and len(source.read_from) == 1:
            (path,) = source.read_from
            source = path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path
        named = os.fspath(source) if isinstance(source, str | os.PathLike) else None
        source = named if named and "://" not in named else cls.source
        return cls(model, str(source), str(model_file or cls.model_file), str(page))

    @property
    def settings(self) -> Settings:
        model, given = self.model, self.model.settings
        if given is None:  # saved before settings were kept
            folds = len(model.evaluation.folds) if model.evaluation else Splitting.folds
            given = {} if folds == Splitting.folds else {"folds": str(folds)}
        return {"target": model.schema.target} | learner_settings(model.learner, model.seed) | given

    @property
    def python_only(self) -> list[str]:
        """The settings that `evaluate` lacks, because no command line can give them."""
        return [name for name, value in self.settings.items() if value is None]

    @property
    def evaluate(self) -> str:
        given = {name: value for name, value in self.settings.items() if value is not None}
        return _line("evaluate", [self.source], given)

    @property
    def scorecard(self) -> str:
        return _line("scorecard", [self.model_file], {"out": "scorecard.csv"})

    def report(self, **flags: bool) -> str:
        return _line("report", [self.model_file, self.source], {"out": self.page, **flags})


def _line(command: str, paths: Sequence[str], options: Mapping[str, object]) -> str:
    with spelled_for_the_shell():
        typed = [setting(n, list(v) if isinstance(v, tuple) else v) for n, v in options.items()]
    return " ".join(["mrfcm", command, *map(_typed, paths), *typed])


def _typed(path: str) -> str:
    return shlex.quote(f"./{path}" if path.startswith("-") else path)
