"""How hot loops are compiled."""

import logging
import pickle
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
import numpy as np
from llvmlite import ir
from numba.core import event
from numba.core.caching import FunctionCache
from numba.extending import intrinsic
from numpy.typing import NDArray

from mrfcm.progress import notes

Function = TypeVar("Function", bound=Callable[..., Any])

COMPILING = "Compiling for this machine"
# For kernels: an index that cannot be negative, which spares the test for counting from the end.
unsigned = cast(Callable[[Any], int], np.uint32)

_DAMAGE = OSError, EOFError, pickle.UnpicklingError


def kernel(function: Function) -> Function:
    """Compile a function on plain arrays, cached on disk and free of the interpreter lock.

    Kernels that call each other belong in one file: the cache does not notice a change elsewhere.
    Write loops in them. Each of NumPy's functions adds up to seconds to the first run.
    """
    return _cached(function)


def vector_kernel(function: Function) -> Function:
    """Like `kernel`, but sums may be reordered and products fused. NaN keeps its meaning."""
    return _cached(function, fastmath={"reassoc", "contract", "nsz", "arcp"})


def _cached(function: Function, **options: Any) -> Function:
    dispatcher = numba.njit(nogil=True, error_model="numpy", **options)(function)
    dispatcher._cache = _Cache(function)  # as cache=True does, with Numba's own class
    return cast(Function, dispatcher)


class _Cache(FunctionCache):  # type: ignore[misc]
    """A cache only saves time, so a file that a crash cut short, or a full disk, is no error."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            return super().load_overload(signature, context)
        except _DAMAGE:
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, result: Any) -> None:
        with suppress(*_DAMAGE):
            super().save_overload(signature, result)


def inlined(function: Function) -> Function:
    """A part of a kernel that is pasted into its caller.

    It may neither make an array nor give one back, so that no references need be counted.
    """
    unwrapped = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": False}
    return cast(Function, numba.njit(forceinline=True, error_model="numpy", **unwrapped)(function))


def pasted(function: Function) -> Function:
    """Likewise for a formula, as source: it is never compiled by itself, which saves time."""
    return cast(Function, numba.njit(inline="always", error_model="numpy")(function))


def adder(lanes: int) -> Callable[[NDArray[Any], int, NDArray[Any], int, float], None]:
    """For kernels: `into[at:at + lanes] += values[first:first + lanes] * factor`, in one step.

    Both arrays are contiguous and of one type, and are indexed as if flat. LLVM leaves a loop so
    short as it is.
    """

    def emit(context: Any, builder: Any, signature: Any, given: Any) -> None:
        def vector(which: int) -> Any:
            array = context.make_array(signature.args[which])(context, builder, given[which])
            kind = ir.VectorType(context.get_data_type(signature.args[which].dtype), lanes)
            return builder.bitcast(builder.gep(array.data, [given[which + 1]]), kind.as_pointer())

        into, values = vector(0), vector(2)
        kind, places = into.type.pointee, ir.VectorType(ir.IntType(32), lanes)
        factor = builder.insert_element(kind(None), given[4], ir.IntType(32)(0))
        factors = builder.shuffle_vector(factor, factor, places(None))
        added = builder.fmul(builder.load(values, align=4), factors)
        total = builder.fadd(builder.load(into, align=4), added)
        builder.store(total, into, align=4)

    def add(_: Any, into: Any, at: Any, values: Any, first: Any, factor: Any) -> Any:
        if into.dtype == values.dtype and into.layout == values.layout == "C":
            return numba.void(into, numba.intp, values, numba.intp, into.dtype), emit
        return None

    return cast(Any, intrinsic(add))  # type: ignore[no-any-return]


def read_only(array: NDArray[Any], kind: type) -> Any:
    """Arrays from Arrow are read-only. Making all of them so spares a second compilation."""
    view: Any = np.ascontiguousarray(array, kind).view()
    view.setflags(write=False)
    return view


class _Announcer(event.Listener):  # type: ignore[misc]
    """Explains the wait, once a process. Numba tells it only of what is not in the cache."""

    def __init__(self, line: str) -> None:
        self._line = line
        self._has_spoken = False

    def on_start(self, started: Any) -> None:
        is_ours = started.data["dispatcher"].__module__.startswith("mrfcm.")
        if is_ours and not self._has_spoken and notes.isEnabledFor(logging.WARNING):
            self._has_spoken = True
            # Not among the notes, which are about the data and the same in every run.
            print(self._line, file=sys.__stderr__, flush=True)

    def on_end(self, ended: Any) -> None:
        pass


def _has_cache_folder() -> bool:
    """Numba tries NUMBA_CACHE_DIR, the package's own folder, then the user's cache folder."""
    try:
        kernel(_has_cache_folder)
    except RuntimeError:
        return False
    return True


if _has_cache_folder():
    _outlook = "Later runs reuse the result."
else:
    # Private to this process: whoever can write to a cache can run code in its readers.
    _stand_in = tempfile.TemporaryDirectory(prefix="mrfcm-")
    numba.config.CACHE_DIR = _stand_in.name
    _outlook = "To keep the result, set NUMBA_CACHE_DIR to a folder that you can write to."
_line = f"{COMPILING}, which takes up to half a minute. {_outlook}"
event.register("numba:compile", _Announcer(_line))
