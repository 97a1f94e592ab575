"""Runs a list of kernel calls on every thread of torch's own OpenMP pool.

numba's `parallel=True` would start a second pool that fights torch's for the cores, and takes three times as long to
compile. Here a kernel is one serial function `kernel(me, size, ...)` that each thread runs on its `share` of the rows.
A thread gets the same rows in every kernel, so they stay in its core's cache.

A list of calls is a table of 64-bit words: for each call the kernel's address, the number of words in the call, and
the arguments; then 0. A matrix is (address, rows, columns), a vector of integers (address, length).
"""

import contextlib
import ctypes
import functools
import hashlib
import struct
from collections.abc import Callable
from pathlib import Path
from types import FunctionType
from typing import Any

import numpy as np
import torch
from llvmlite import binding, ir
from numba import njit, types
from numba.core import cgutils
from numba.core.ccallback import CFunc
from numba.extending import intrinsic
from numpy.typing import NDArray
from torch import Tensor

from gtricks.ops.kernels.simd import MATRIX, call_external, make_array

Floats = NDArray[np.float32]
Ints = NDArray[np.int64]

_WORK_FOR_A_TEAM = 16384  # elements; below this, waking the other threads costs more than they save
_SYMBOLS = ("GOMP_parallel", "GOMP_barrier", "omp_get_thread_num", "omp_get_num_threads")
_TORCH = ctypes.CDLL(torch._C.__file__)  # its symbols include those of the libraries it links
_THREADED = all(hasattr(_TORCH, name) for name in _SYMBOLS)
if _THREADED:
    _TORCH.GOMP_parallel.argtypes = (ctypes.c_void_p, ctypes.c_void_p, ctypes.c_uint, ctypes.c_uint)
    for _name in _SYMBOLS:
        binding.add_symbol(f"gtricks_{_name}", ctypes.cast(getattr(_TORCH, _name), ctypes.c_void_p).value)

# numba's cache notices edits to one file only, and a kernel spans several.
_VERSION = hashlib.sha256(b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.glob("*.py"))))).hexdigest()[:12]
_I32, _I64 = ir.IntType(32), ir.IntType(64)
_WORDS = types.CPointer(types.int64)
_KINDS = {Floats: MATRIX, Ints: types.int64[::1], int: types.int64, float: types.float64}
# Without numba's runtime there are no reference counts for the threads to fight over, and no allocation.
_OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True, "no_cpython_wrapper": True}


def helper(function: Callable[..., Any]) -> Any:
    """Compile a function for kernels to call."""
    return njit(**_OPTIONS)(function)


def inlined(function: Callable[..., Any]) -> Any:
    """Compile a function that must melt into its caller, as one that takes or returns vectors."""
    return njit(forceinline=True, **_OPTIONS)(function)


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


def _entry(words: Any) -> None:
    enter(words)  # type: ignore[name-defined]  # noqa: F821 (each kernel's copy of this function has its own)


class Kernel:
    """A function `(me, size, *arguments)` whose annotations give its types; compiled on first use, cached on disk."""

    def __init__(self, function: Callable[..., None]) -> None:
        self.function = function

    @property
    def address(self) -> int:
        return int(self.compiled.address)

    @functools.cached_property
    def compiled(self) -> Any:
        body = helper(self.function)
        kinds = tuple(_KINDS[kind] for name, kind in self.function.__annotations__.items() if name != "return")

        def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
            words = (builder.load(builder.gep(args[0], [_I64(at)])) for at in range(3 * len(kinds)))
            values = (
                [builder.sext(call_external(builder, f"gtricks_{name}", _I32), _I64) for name in _SYMBOLS[2:]]
                if _THREADED
                else [_I64(0), _I64(1)]
            )
            for kind in kinds[2:]:
                if isinstance(kind, types.Array):
                    memory = builder.inttoptr(next(words), context.get_value_type(kind.dtype).as_pointer())
                    values.append(make_array(context, builder, kind, memory, [next(words) for _ in range(kind.ndim)]))
                else:
                    values.append(builder.bitcast(next(words), context.get_value_type(kind)))
            _call(context, builder, body, kinds, values)

        # A closure would do, but numba cannot cache one that holds a compiled function.
        enter = intrinsic(lambda _, words: (types.void(words), emit))
        entry = FunctionType(_entry.__code__, {"enter": enter, "__name__": __name__})
        entry.__qualname__ = f"{self.function.__name__}_{_VERSION}_{_THREADED:d}"
        compiled = CFunc(entry, ((_WORDS,), types.void), {}, {"_nrt": False})
        with contextlib.suppress(RuntimeError):  # no writable folder: compile in each process
            compiled.enable_caching()
        compiled.compile()
        return compiled

    def __call__(self, threads: int, *args: Tensor | int) -> None:
        """Run it at once, on contiguous tensors."""
        words = [word for arg in args for word in ((arg.data_ptr(), *arg.shape) if isinstance(arg, Tensor) else (arg,))]
        execute(np.array([self.address, len(words) + 2, *words, 0], np.int64), threads)


def float_word(value: float) -> int:
    return int(struct.unpack("q", struct.pack("d", value))[0])


@intrinsic
def _jump(_: Any, table: Any, at: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        call = builder.gep(context.make_array(table)(context, builder, args[0]).data, [args[1]])
        kernel = builder.inttoptr(builder.load(call), ir.FunctionType(ir.VoidType(), [call.type]).as_pointer())
        builder.call(kernel, [builder.gep(call, [_I64(2)])])

    return types.void(table, types.int64), emit


@Kernel
def _run_table(me: int, size: int, table: Ints) -> None:
    at = 0
    while table[at]:
        if at and size > 1:
            barrier()
        _jump(table, at)
        at += table[at + 1]


def execute(table: Ints, threads: int) -> None:
    """Run a table of calls. The caller keeps alive all the memory that it points to."""
    words = (ctypes.c_int64 * 2)(table.ctypes.data, len(table))
    if _THREADED:
        _TORCH.GOMP_parallel(_run_table.address, words, threads, 0)
    else:
        _run_table.compiled.ctypes(words)
