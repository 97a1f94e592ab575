"""With few labelled nodes, most of a graph is too far from them to matter. Leaving it out changes no result."""

from torch import Tensor

from gtricks import ops
from gtricks.data import Batch
from gtricks.model import Backbone
from gtricks.model.layerwise import is_large

_WORTH_IT = 0.7  # the share of all rows, over all layers, below which the hops' bookkeeping pays


def within_reach(whole: Batch, nodes: Tensor, backbone: Backbone) -> Batch | None:
    """A batch with hops, whose outputs are those of `nodes`; None if it would not save much."""
    if is_large(whole.num_nodes, len(whole.edges), backbone.hidden):
        return None
    around = whole.edges.derived(ops.Neighborhoods)
    sample = around.sample(nodes, [ops.ALL if backbone.uses_edges else 0] * backbone.layers)
    rows = sample.node_ends[:-1] if backbone.takes_hops else sample.node_ends[1:]
    if sum(rows) > _WORTH_IT * backbone.layers * whole.num_nodes:
        return None
    edges, hops = around.edges_of(sample)
    batch = whole.part(sample.nodes, sample.edges, edges)
    return batch.replace(y=batch.y[: len(nodes)], context=batch.y, hops=hops)
