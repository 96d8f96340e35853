"""How much memory the process may use, and how that is shared out."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from mrfcm.errors import SettingError

MemoryLike = int | str | None

VARIABLE = "MRFCM_MEMORY"
SHARE_OF_MACHINE = 0.5
INTERPRETER = 600 * 10**6  # with its libraries and compiled code
RESERVED = 2_500 * 10**6  # of addresses, by Arrow, DuckDB and their threads
MIN_FOR_JOINS = 400 * 10**6
LARGEST_SHARD = 10**9
# What a row and a cell take once they are read, encoded, linked and pooled.
ROW_BYTES, CELL_BYTES = 48, 24

_SIZE = re.compile(r"(\d+(?:\.\d+)?) ?([kmgt])(i?)b?", re.I)
_GROUP_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


@dataclass(frozen=True)
class Memory:
    """A limit for the whole process, in bytes."""

    total: int

    @classmethod
    def of(cls, given: MemoryLike) -> "Memory":
        """Read a size. Without one, take MRFCM_MEMORY, or else half of the machine's.

        >>> Memory.of("1.5GB").total, Memory.of("2 MiB").total
        (1500000000, 2097152)
        """
        given = os.environ.get(VARIABLE) or None if given is None else given
        if given is None:
            return cls(_within_address_limit(_default()))
        size = given if isinstance(given, int) else 0
        if found := _SIZE.fullmatch(str(given).strip()):
            power = "kmgt".index(found[2].lower()) + 1
            size = int(float(found[1]) * (1024 if found[3] else 1000) ** power)
        if size < 100_000:
            raise SettingError(f"Cannot use {given!r} as a memory limit. Write it like 4GB.")
        return cls(_within_address_limit(size))

    @property
    def for_data(self) -> int:
        return max(self.total - INTERPRETER, self.total // 4)

    @property
    def for_joins(self) -> int:
        return max(self.for_data // 3, MIN_FOR_JOINS)

    @property
    def for_shard(self) -> int:
        return min(self.for_data // 4, LARGEST_SHARD)

    def __str__(self) -> str:
        return in_words(self.total)


def needed_for(rows: int, columns: int, stored: int) -> int:
    """The bytes that it takes to work on a table whole, if its cells take `stored`."""
    return rows * (ROW_BYTES + CELL_BYTES * columns) + stored


def in_words(size: float) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:.3g} MB"


def _default() -> int:
    """A container's limit counts as the machine's."""
    import psutil

    limits = [psutil.virtual_memory().total]
    for path in _GROUP_LIMITS:
        with suppress(ValueError, OSError):
            limits.append(int(Path(path).read_bytes()))
    machine = min(limit for limit in limits if limit > 0)
    return int(machine * SHARE_OF_MACHINE)


def _within_address_limit(size: int) -> int:
    """`ulimit -v` and `ulimit -d` also count what allocators reserve and never touch."""
    with suppress(ImportError):
        import resource

        for kind in resource.RLIMIT_AS, resource.RLIMIT_DATA:
            if (limit := resource.getrlimit(kind)[0]) > 0:
                size = min(size, max(limit - RESERVED, limit // 4))
    return size
