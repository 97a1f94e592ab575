"""Writes ZINC as the arrays that plain_pyg.py reads, unless they are there already."""

import numpy as np

from gtricks.files import atomic, data_folder

path = data_folder() / "zinc12k" / "zinc12k.npz"
if not path.exists():
    from gtricks.data.loading import load_dataset
    from gtricks_plugins.datasets.zinc import ZINC

    data = load_dataset(ZINC())
    graphs, arrays = data.graphs, {}
    local = graphs.edge_index - graphs.node_ptr[:-1].repeat_interleave(graphs.edge_ptr.diff())
    for name, rows in data.splits[0]._asdict().items():
        nodes, edges = (ptr[rows[0] : rows[-1] + 2] for ptr in (graphs.node_ptr, graphs.edge_ptr))
        arrays |= {
            f"{name}_node_ptr": nodes - nodes[0],
            f"{name}_edge_ptr": edges - edges[0],
            f"{name}_atom_type": graphs.node["codes"][nodes[0] : nodes[-1], 0],
            f"{name}_edge_index": local[:, edges[0] : edges[-1]],
            f"{name}_bond_type": graphs.edge["codes"][edges[0] : edges[-1], 0],
            f"{name}_y": data.y[rows, 0],
        }
    with atomic(path) as partial:
        np.savez(partial, **{name: values.numpy() for name, values in arrays.items()})
