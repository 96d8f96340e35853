"""Variants of `kernel` for loops that must become vector instructions."""

from typing import cast

import numba

from mrfcm.compiled import Function


def vector_kernel(function: Function) -> Function:
    """Like `kernel`, but sums may be reordered and products fused. NaN keeps its meaning."""
    flags = {"reassoc", "contract", "nsz", "arcp"}
    compile_it = numba.njit(cache=True, nogil=True, error_model="numpy", fastmath=flags)
    return cast(Function, compile_it(function))


def inlined(function: Function) -> Function:
    """A part of a kernel that is pasted into its caller, and compiled with the caller's options."""
    return cast(Function, numba.njit(inline="always")(function))
