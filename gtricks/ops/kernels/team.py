"""Runs a kernel on every thread of torch's own OpenMP pool.

numba's `parallel=True` would start a second pool that fights torch's for the cores, and takes three times as long to
compile. Here a kernel is one serial function `kernel(me, size, ...)` that each thread runs on its `share` of the rows.
A thread gets the same rows in every kernel, so they stay in its core's cache.
"""

import contextlib
import ctypes
import hashlib
from collections.abc import Callable
from pathlib import Path
from types import FunctionType
from typing import Any

import numpy as np
import torch
from llvmlite import binding, ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from gtricks.ops.kernels.simd import call_external

Floats = NDArray[np.float32]
Ints = NDArray[np.int64]

ABSENT: Floats = np.empty((0, 0), np.float32)
_WORK_FOR_A_TEAM = 8192  # elements; below this, waking the other threads costs more than they save

_SYMBOLS = ("GOMP_parallel", "GOMP_barrier", "omp_get_thread_num", "omp_get_num_threads")
_TORCH = ctypes.CDLL(torch._C.__file__)  # its symbols include those of the libraries it links
_THREADED = all(hasattr(_TORCH, name) for name in _SYMBOLS)
if _THREADED:
    for _name in _SYMBOLS:
        binding.add_symbol(f"gtricks_{_name}", ctypes.cast(getattr(_TORCH, _name), ctypes.c_void_p).value)

# numba's cache notices edits to one file only, and a kernel spans several.
_VERSION = hashlib.sha256(b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.glob("*.py"))))).hexdigest()[:12]
_I32 = ir.IntType(32)
# Without numba's runtime there are no reference counts for the threads to fight over, and no allocation.
_OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}


def helper(function: Callable[..., Any]) -> Any:
    """Compile a function for kernels to call."""
    return njit(no_cpython_wrapper=True, **_OPTIONS)(function)


def inlined(function: Callable[..., Any]) -> Any:
    """Compile a function that must melt into its caller, as one that takes or returns vectors."""
    return njit(no_cpython_wrapper=True, forceinline=True, **_OPTIONS)(function)


def typed(*kinds: Any) -> Callable[[Callable[..., None]], Any]:
    """A helper that is compiled once, for `kinds`, however its callers' arrays are laid out."""

    def decorate(function: Callable[..., None]) -> Any:
        compiled = helper(function)

        @intrinsic
        def call(_: Any, *args: Any) -> Any:
            def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
                given = zip(cgutils.unpack_tuple(builder, values[0]), args, kinds, strict=True)
                _call(context, builder, compiled, kinds, [context.cast(builder, *each) for each in given])

            return types.void(types.StarArgTuple(args)), emit

        return call

    return decorate


def _call(context: Any, builder: Any, function: Any, kinds: tuple[Any, ...], values: list[Any]) -> None:
    function.compile(kinds)
    compiled = function.overloads[kinds]
    context.add_linking_libs([compiled.library])
    context.call_internal_no_propagate(builder, compiled.fndesc, compiled.signature, values)


def team_size(work: int) -> int:
    """How many threads to use for `work` elements: all or one, because libgomp ends the threads a team leaves out."""
    return torch.get_num_threads() if work >= _WORK_FOR_A_TEAM and _THREADED else 1


@inlined
def share(count: int, me: int, size: int) -> tuple[int, int]:
    """This thread's part of `range(count)`, cut at multiples of four."""
    each = (count + 4 * size - 1) // (4 * size) * 4
    return min(me * each, count), min(me * each + each, count)


@intrinsic
def barrier(_: Any) -> Any:
    """Wait for every thread of the team."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        if _THREADED:
            call_external(builder, "gtricks_GOMP_barrier", ir.VoidType())

    return types.void(), emit


def _forking(body: Any) -> Any:
    @intrinsic
    def fork(_: Any, size: Any, packed: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
            shared = cgutils.alloca_once_value(builder, args[1])
            entry = ir.Function(builder.module, ir.FunctionType(ir.VoidType(), [shared.type]), "team_entry")
            entry.linkage = "internal"
            thread = ir.IRBuilder(entry.append_basic_block())
            place = (
                [call_external(thread, f"gtricks_{name}", _I32) for name in _SYMBOLS[2:]]
                if _THREADED
                else [_I32(0), _I32(1)]
            )
            values = [thread.sext(value, cgutils.intp_t) for value in place]
            values += cgutils.unpack_tuple(thread, thread.load(entry.args[0]))
            _call(context, thread, body, (types.int64, types.int64, *packed), values)
            thread.ret_void()
            if _THREADED:
                call_external(
                    builder,
                    "gtricks_GOMP_parallel",
                    ir.VoidType(),
                    entry,
                    shared,
                    builder.trunc(args[0], _I32),
                    _I32(0),
                )
            else:
                builder.call(entry, [shared])

        return types.void(size, packed), emit

    return fork


def _launch(size: int, *args: Any) -> None:
    fork(size, args)  # type: ignore[name-defined]  # noqa: F821 (each kernel's copy of this function has its own)


def kernel(function: Callable[..., None]) -> Callable[..., None]:
    """Turn `function(me, size, *args)` into `launch(team_size, *args)`, compiled on first use and cached on disk."""
    # A closure would do, but numba cannot cache one that holds a compiled function.
    launch = FunctionType(_launch.__code__, {"fork": _forking(helper(function)), "__name__": __name__})
    launch.__qualname__ = f"{function.__name__}_{_VERSION}_{_THREADED:d}"
    compiled: Any = njit(nogil=True, **_OPTIONS)(launch)
    with contextlib.suppress(RuntimeError):  # no writable folder: compile in each process
        compiled.enable_caching()
    return compiled  # type: ignore[no-any-return]
