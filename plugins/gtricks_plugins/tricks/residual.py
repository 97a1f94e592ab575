from gtricks.hooks import Trick, hookimpl
from gtricks.model import Skip


class Residual(Trick):
    """Adds each layer's input to its result, for nodes and for updated edges.

    h' = h + Dropout(activation(Norm(Conv(h))))

    The skip inside ffn does not depend on this trick.

    Paper: He et al., 2016, arXiv:1512.03385; placed as in GNN+, arXiv:2502.09263.
    """

    @hookimpl
    def skip_slot(self) -> Skip:
        return Skip()
