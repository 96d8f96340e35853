"""Tables in memory with their schema, and the folders that they are kept in."""

import copy
import os
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import tomli_w

from mrfcm import Database

SPLIT = "split"  # a column of the target table that is no input: "train" or "test"


@dataclass(frozen=True)
class Sample:
    frames: dict[str, pd.DataFrame]
    schema: dict[str, Any]

    @classmethod
    def read(cls, folder: Path) -> "Sample":
        schema = tomllib.loads((folder / "schema.toml").read_text())
        files = {name: folder / table.pop("file") for name, table in schema["tables"].items()}
        return cls({name: _read_frame(path) for name, path in files.items()}, schema)

    @classmethod
    def public(cls, name: str) -> "Sample":
        """One of the public sets under MRFCM_DATA."""
        return cls.read(Path(os.environ["MRFCM_DATA"], "relational", name))

    def write(self, folder: Path, suffix: str) -> None:
        """Write a "csv" or "parquet" file for each table, and last of all schema.toml."""
        folder.mkdir(parents=True, exist_ok=True)
        schema = copy.deepcopy(self.schema)
        for name, frame in self.frames.items():
            file = schema["tables"][name]["file"] = f"{name}.{suffix}"
            if suffix == "csv":
                table = pa.Table.from_pandas(frame, preserve_index=False)
                pyarrow.csv.write_csv(table, folder / file)
            else:
                frame.to_parquet(folder / file, index=False)
        (folder / "schema.toml").write_text(tomli_w.dumps(schema))

    def open(self) -> Database:
        return Database.open(self.frames, self.schema)

    @property
    def rows(self) -> int:
        return sum(len(frame) for frame in self.frames.values())

    @property
    def target(self) -> tuple[str, str]:
        table, column = self.schema["target"].split(".", 1)
        return table, column

    @property
    def is_test(self) -> np.ndarray:
        return (self.frames[self.target[0]][SPLIT] == "test").to_numpy()

    def for_training(self) -> "Sample":
        """The same rows, with the labels of the test entities emptied."""
        table, column = self.target
        frame = self.frames[table]
        hidden = frame.assign(**{column: frame[column].mask(self.is_test)})
        return Sample(self.frames | {table: hidden}, self.schema)


def _read_frame(path: Path) -> pd.DataFrame:
    if path.suffix == ".parquet":
        return pd.read_parquet(path)
    return pd.read_csv(path, low_memory=False)
