"""One hop of neighbour sampling, in two passes: the first reads the graph on every thread, the second numbers nodes."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from gtricks.ops.kernels.simd import call_external
from gtricks.ops.kernels.team import Ints, Kernel, inlined, share

_AHEAD = 32  # nearly every read misses the cache, so each is asked for this many rounds before it is needed


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = builder.gep(context.make_array(array)(context, builder, args[0]).data, [args[1]])
        pointer, word = ir.IntType(8).as_pointer(), ir.IntType(32)
        how = word(0), word(3), word(1)  # a read of data, to keep
        call_external(builder, "llvm.prefetch.p0", ir.VoidType(), builder.bitcast(address, pointer), *how)

    return types.void(array, types.int64), emit


@inlined
def _below(state: np.uint64, bound: int) -> int:
    """Uniform in range(bound), from SplitMix64's mix of `state`."""
    state = (state ^ state >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ state >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return int((state >> np.uint64(32)) * np.uint64(bound) >> np.uint64(32))


@Kernel
def choose_edges(
    me: int, size: int, entering: Ints, source: Ints, nodes: Ints, starts: Ints, key: int, edges: Ints, ends: Ints
) -> None:
    """For each node, as many distinct entering edges as `starts` leaves room for, and their sources."""
    first, last = share(len(nodes), me, size)
    for row in range(first, last):
        prefetch(entering, nodes[min(row + _AHEAD, last - 1)])
        low, count = starts[row], starts[row + 1] - starts[row]
        base = entering[nodes[row]]
        spare = entering[nodes[row] + 1] - base - count
        stream = np.uint64(key) + np.uint64(base) * np.uint64(0x9E3779B97F4A7C15)
        for step in range(count):  # Floyd's algorithm
            edge = base + spare + step
            if spare:
                drawn = base + _below(stream + np.uint64(step) * np.uint64(0x9E3779B97F4A7C15), spare + step + 1)
                taken = False
                for place in range(low, low + step):
                    taken |= edges[place] == drawn
                edge = edge if taken else drawn
            edges[low + step] = edge
    for place in range(starts[first], starts[last]):
        prefetch(source, edges[min(place + _AHEAD, starts[last] - 1)])
        ends[place] = source[edges[place]]


@Kernel
def number_nodes(me: int, size: int, ends: Ints, places: Ints, nodes: Ints, count: Ints) -> None:
    """Replaces each end by its place in `nodes`, whose `count[0]` entries it extends. `places` is -1 for a new node."""
    known = count[0]
    for index in range(len(ends)):
        prefetch(places, ends[min(index + _AHEAD, len(ends) - 1)])
        node = ends[index]
        place = places[node]
        new = place < 0
        place = known if new else place  # no branch: it could not be predicted
        nodes[known] = node
        places[node], ends[index] = place, place
        known += new
    count[0] = known
