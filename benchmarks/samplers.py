"""Times one library's neighbour sampler. benchmarks/scale.py runs it, with each library in a Python of its own.

python benchmarks/samplers.py LIBRARY FOLDER THREADS

Each draws 15, 10 and 5 neighbours, without replacement, for batches of 1,024 nodes, and numbers the nodes anew.
"""

import json
import sys
import time

import numpy as np
import torch

FANOUTS, BATCHES = [15, 10, 5], 40


def gtricks(entering, source):
    from gtricks import ops

    around = ops.Neighborhoods(ops.Edges(source, torch.repeat_interleave(entering.diff()), len(entering) - 1))

    def draw(seeds):
        sample = around.sample(seeds, FANOUTS, ops.derive_key(int(seeds[0])))
        return len(torch.repeat_interleave(sample.counts))  # the others give each edge's target too

    return draw


def pyg_lib(entering, source):
    from pyg_lib.sampler import neighbor_sample

    return lambda seeds: len(neighbor_sample(entering, source, seeds, FANOUTS, csc=True)[0])


def torch_sparse(entering, source):
    import torch_sparse  # noqa: F401 (it registers the op)

    return lambda seeds: len(torch.ops.torch_sparse.neighbor_sample(entering, source, seeds, FANOUTS, False, True)[1])


def dgl(entering, source):
    import dgl

    graph, sampler = dgl.graph(("csc", (entering, source, []))), dgl.dataloading.NeighborSampler(FANOUTS[::-1])
    return lambda seeds: sum(block.num_edges() for block in sampler.sample_blocks(graph, seeds)[2])


if __name__ == "__main__":
    library, folder, threads = sys.argv[1:]
    torch.set_num_threads(int(threads))
    entering, source = (torch.from_numpy(np.load(f"{folder}/{name}.npy")) for name in ("entering", "source"))
    draw, times, edges = globals()[library](entering, source), [], []
    for seeds in torch.from_numpy(np.random.RandomState(0).permutation(len(entering) - 1)).split(1024)[:BATCHES]:
        start = time.perf_counter()
        edges.append(draw(seeds))
        times.append(time.perf_counter() - start)
    print(json.dumps({"seconds": float(np.median(times)), "edges": float(np.mean(edges))}))
