"""Large matrices in memory that has been used before. Faulting fresh pages in costs three times as much as a gather."""

import contextlib
import ctypes
import weakref
from collections import deque
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gtricks.ops import replay

_WORTH_IT = range(2**20, 2**26)  # floats: malloc reuses smaller blocks itself, and larger ones should not linger
_spare: deque[Any] = deque(maxlen=2)


def release_spare_memory() -> None:
    """Before a phase that needs all there is."""
    _spare.clear()
    replay.spare.clear()
    with contextlib.suppress(AttributeError, TypeError):  # only glibc has it, and only glibc holds on to so much
        ctypes.CDLL(None).malloc_trim(0)


def gathered(x: Tensor, rows: Tensor) -> Tensor:
    """`x.index_select(0, rows)`."""
    size = len(rows) * x.shape[1:].numel()
    if size not in _WORTH_IT or not x.is_cpu or x.dtype is not torch.float32 or x.requires_grad:
        return x.index_select(0, rows)
    memory = None
    with contextlib.suppress(IndexError):
        memory = _spare.pop()
    if memory is None or len(memory) < size:
        memory = np.empty(size + size // 4, np.float32)
    view = memory[:size].reshape(len(rows), *x.shape[1:])
    weakref.finalize(view, _spare.append, memory)  # torch holds the view for as long as any tensor uses it
    return torch.index_select(x, 0, rows, out=torch.from_numpy(view))
