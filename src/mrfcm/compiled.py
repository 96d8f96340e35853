"""The one way that hot loops are compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile a function on plain arrays, cached on disk and free of the interpreter lock.

    Kernels that call each other belong in one file: the cache does not notice a change elsewhere.
    """
    return cast(Function, numba.njit(cache=True, nogil=True, error_model="numpy")(function))
