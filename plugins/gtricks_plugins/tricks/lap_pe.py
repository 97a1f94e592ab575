import warnings
from typing import Any

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from gtricks import ops
from gtricks.data import Batch, Graphs
from gtricks.hooks import Choices, Refusal, Trick, hookimpl
from gtricks.model import Chain, Encoding, RandomBlock, Setup

LARGEST_EXACT, ITERATIONS = 3000, 500


class LaplacianEncoding(Trick):
    """Tells each node its place in the graph by the smoothest eigenvectors of the Laplacian.

    L = D - A, with edges taken both ways;  (lambda_i, phi_i) its smallest eigenpairs, of unit length
    h_v = Encoder(x_v) || sum over i of MLP(phi_i[v], lambda_i)

    An eigenvector's sign is arbitrary, so training flips it at random, and a graph's answer can still depend on the
    order of its nodes. For a graph of more than 3,000 nodes, the pairs are those after at most 500 rounds of LOBPCG,
    in memory that grows with nodes times vectors; where the smallest eigenvalues lie very close they are approximate.

    Paper: Kreuzer et al., 2021, arXiv:2106.03893; encoded as in GraphGPS, arXiv:2205.12454.
    """

    local = True
    breaks = ("node_order",)

    vectors: int = Field(10, ge=1, le=128)
    """How many, the constant one included. A graph with fewer nodes has fewer."""
    width: int | None = Field(None, ge=1)
    """How many of the hidden columns the encoding takes. Unless set: 16, or a third of them if that is fewer."""

    def ranges(self) -> dict[str, Choices]:
        return {"vectors": [4, 8, 16]}

    @hookimpl
    def prepare(self, graphs: Graphs) -> Graphs:
        from scipy import sparse

        source, target = graphs.edge_index.numpy()
        weight = graphs.edges.apart_from_loops(torch.float64).numpy()
        adjacency = sparse.csr_array((weight, (source, target)), (graphs.num_nodes,) * 2)
        adjacency = adjacency.maximum(adjacency.T)
        laplacian = (sparse.diags_array(adjacency.sum(1)) - adjacency).tocsr()
        pairs = torch.zeros(graphs.num_nodes, self.vectors, 3)  # the entry, the eigenvalue, and whether there is one
        for low, high in graphs.node_ptr.unfold(0, 2, 1).tolist():
            values, vectors = _smallest(laplacian[low:high, low:high], self.vectors)
            pairs[low:high, : len(values)] = torch.stack(
                torch.broadcast_tensors(vectors, values.clamp(min=0), torch.ones(1)), 2
            )
        return graphs.with_fields({"lap_pe": pairs})

    @hookimpl
    def encode_nodes(self, setup: Setup) -> Encoding:
        width = self.width or max(1, min(16, setup.hidden // 3))
        if width >= setup.hidden:
            raise Refusal(f"its width, {width}, must be less than backbone.hidden, {setup.hidden}")
        return Encoding(Spectrum(width), width)


def _smallest(laplacian: Any, count: int) -> tuple[Tensor, Tensor]:
    from scipy import sparse
    from scipy.sparse.linalg import lobpcg

    if (size := laplacian.shape[0]) <= LARGEST_EXACT:
        values, vectors = torch.linalg.eigh(torch.from_numpy(laplacian.toarray()))
        return values[:count], vectors[:, :count]
    start, scaling = np.random.RandomState(0).randn(size, count), sparse.diags_array(1 / (laplacian.diagonal() + 1e-3))
    start[:, 0] = 1
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # that it has not converged, as the card says
        found = lobpcg(laplacian, start, M=scaling, largest=False, tol=1e-5, maxiter=ITERATIONS)
    return torch.from_numpy(found[0].copy()), torch.from_numpy(found[1].copy())


class Spectrum(RandomBlock):
    handles_padding = True

    def __init__(self, width: int) -> None:
        super().__init__()
        first, second = nn.Linear(2, 2 * width), nn.Linear(2 * width, width)
        self.mlp = Chain(first=first, activation=nn.ReLU(), second=second, last=nn.ReLU())

    def forward(self, batch: Batch) -> Tensor:
        entries, values, present = batch.node["lap_pe"].unbind(2)
        if self.training:
            entries = entries * (ops.hashed(self.next_key(), entries.shape[1], entries.device) % 2 * 2 - 1)
        encoded: Tensor = self.mlp(torch.stack([entries, values], 2).view(-1, 2), batch)
        return (encoded.view(*present.shape, -1) * present[:, :, None]).sum(1)
