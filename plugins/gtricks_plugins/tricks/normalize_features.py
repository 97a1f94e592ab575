import torch.nn.functional as F

from gtricks.data import Graphs
from gtricks.hooks import Refusal, Trick, hookimpl
from gtricks.model import Setup


class NormalizeFeatures(Trick):
    """Scales each node's numeric features so that their absolute values sum to 1.

    x_v = x_v / sum(|x_v|); a row of zeros stays as it is

    It is meant for counts, such as bags of words.

    Paper: Kipf and Welling, 2017, arXiv:1609.02907.
    """

    @hookimpl
    def check(self, setup: Setup) -> None:
        if not setup.data.node.values:
            raise Refusal("these nodes have no numeric features")

    @hookimpl
    def prepare(self, graphs: Graphs) -> Graphs:
        return graphs.with_fields({"values": F.normalize(graphs.node["values"], p=1)})
