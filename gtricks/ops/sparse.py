"""Wide inputs that are mostly zero, such as bags of words, as edges from columns to rows.

Dropout and linear maps notice such an input, and skip its zeros.
"""

from typing import Any

import torch
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

from gtricks.ops.edges import Edges, EdgeWords, read_edges
from gtricks.ops.recycling import gathered
from gtricks.ops.tape import Deferred, Tape

_NARROWEST, _DENSEST = 128, 0.15  # beyond these, the dense product is faster
_known, _dense = WeakIdKeyDictionary(), WeakIdKeyDictionary()


def _entries(x: Tensor) -> Edges:
    """Found once for a graph that stays the same."""
    version, entries = _known.get(x, (None, None))
    if entries is None or version != x._version:
        rows, cols = x.nonzero().T
        entries = Edges(cols, rows, len(x), num_sources=x.shape[1], weight=x[rows, cols])
        _known[x] = x._version, entries
    return entries  # type: ignore[no-any-return]


def take_rows(x: Tensor, rows: Tensor) -> Tensor:
    """`x[rows]`, without losing what is known about where its zeros are."""
    taken = gathered(x, rows)
    if _is_sparse(x):
        entries = _entries(x)
        starts = entries.index.entering
        counts = starts[rows + 1] - starts[rows]
        owners = torch.repeat_interleave(counts)
        places = torch.arange(len(owners)) + (starts[rows] - counts.cumsum(0) + counts)[owners]
        _known[taken] = (
            taken._version,
            Edges(
                entries.source[places],
                owners,
                len(rows),
                num_sources=x.shape[1],
                weight=entries.weights(x.dtype)[places],
            ),
        )
    return taken


def _is_sparse(x: Any) -> bool:
    if not isinstance(x, Tensor) or not x.is_cpu or x.dtype is not torch.float32 or x.requires_grad or x.is_inference():
        return False
    if x.dim() != 2 or x.shape[1] < _NARROWEST or x in _dense:
        return False
    if x not in _known and int(x.count_nonzero()) >= _DENSEST * x.numel():
        _dense[x] = True  # so that a large one is counted once
    return x not in _dense


def is_sparse(x: Any) -> bool:
    """Whether a linear map of `x` would skip its zeros, and so should come before a sum that fills them in."""
    return isinstance(x, Deferred) or _is_sparse(x)


def read_sparse(tape: Tape, x: Any) -> EdgeWords | None:
    """The entries of `x`, if it is an input that is worth taking that way."""
    if isinstance(x, Deferred):
        return x.entries  # type: ignore[no-any-return]
    if not _is_sparse(x):
        return None
    entries = read_edges(tape, tape.compute(_entries, (x,)))
    tape.fixed(entries.sources)
    return entries
