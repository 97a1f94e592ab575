"""Counts short cycles by walking every path from the lowest node of each."""

from gtricks.ops.kernels.team import Floats, Ints, Kernel


@Kernel
def count_cycles(me: int, size: int, entering: Ints, source: Ints, path: Ints, budget: Ints, counts: Floats) -> None:
    """`counts` is [edges, longest - 2], and `path` has `longest` places. It gives up when `budget[0]` falls below 0."""
    for start in range(len(entering) - 1):
        depth, path[0] = 0, entering[start] - 1  # the edge taken at each depth, against its direction
        while depth >= 0:
            path[depth] += 1
            budget[0] -= 1
            if budget[0] < 0:
                return
            if path[depth] == entering[(source[path[depth - 1]] if depth else start) + 1]:
                depth -= 1
                continue
            node = source[path[depth]]
            if node == start and depth >= 2:
                for place in range(depth + 1):
                    counts[path[place], depth - 2] += 1
            fresh = node > start and depth + 1 < len(path)
            for place in range(depth):
                fresh &= source[path[place]] != node
            if fresh:
                depth += 1
                path[depth] = entering[node] - 1
