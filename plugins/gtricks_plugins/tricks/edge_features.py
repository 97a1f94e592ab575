from gtricks.hooks import Trick, hookimpl
from gtricks.model import InputEncoder, Setup


class EdgeFeatures(Trick):
    """Encodes the edges' own features, such as bond types, and hands them to every convolution.

    e = the sum of one embedding per categorical column + Linear(numeric columns)

    Where edges have no features, e is one learned vector. Each backbone's card says how e enters its messages.

    Paper: GNN+, arXiv:2502.09263.
    """

    local = True

    @hookimpl
    def encode_edges(self, setup: Setup) -> InputEncoder:
        return InputEncoder("edge", setup.data.edge, setup.backbone.edge_state_width())
