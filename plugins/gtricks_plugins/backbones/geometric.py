"""PyTorch Geometric's convolutions as backbones, with their constructors' arguments as options."""

import functools
import inspect
from typing import Any, ClassVar

import torch
from pydantic import create_model
from torch import Tensor, nn

from gtricks import ops
from gtricks.data import Batch
from gtricks.errors import InputError
from gtricks.model import Backbone, Site, States

# Arguments that the model decides. `cached` would go on using the first batch's graph.
SUPPLIED = {
    "self",
    "in_channels",
    "out_channels",
    "channels",
    "edge_dim",
    "in_edge_channels",
    "dim",
    "nn",
    "deg",
    "num_relations",
    "cached",
}
INPUTS = {"x", "edge_index", "edge_attr", "edge_weight", "edge_type", "x_0", "batch"}
DEFAULTS = {
    "PNAConv": {"aggregators": ["mean", "min", "max", "std"], "scalers": ["identity", "amplification", "attenuation"]},
}


def _arguments(function: Any) -> dict[str, Any]:
    """By name, their defaults; `...` where there is none."""
    parameters = inspect.signature(function).parameters.values()
    named = (each for each in parameters if each.kind not in (each.VAR_KEYWORD, each.VAR_POSITIONAL))
    return {each.name: ... if each.default is each.empty else each.default for each in named}


@functools.cache
def _convolutions() -> dict[str, Any]:
    from torch_geometric.nn import conv

    found = {name: getattr(conv, name) for name in conv.__all__}
    return {name: kind for name, kind in found.items() if isinstance(kind, type) and kind is not conv.MessagePassing}


class Family:
    @staticmethod
    def names() -> list[str]:
        return list(_convolutions())

    @staticmethod
    @functools.cache
    def backbone(name: str) -> type[Backbone] | None:
        """`GATv2Conv`, or without Conv and in any letter case if no built-in is so named."""
        spelled = [
            each for each in _convolutions() if name.lower() in (each.lower(), each.lower().removesuffix("conv"))
        ]
        if not spelled or (name.lower() in ("gcn", "gin", "gat", "sage") and name not in spelled):
            return None
        kind = _convolutions()[spelled[0]]
        built, called = _arguments(kind.__init__), _arguments(kind.forward)
        lacking = [each for each, default in called.items() if default is ... and each not in INPUTS | {"self"}]
        if lacking or "edge_index" not in called:
            raise InputError(f"{spelled[0]} works on {', '.join(lacking) or 'no edges'}, which gtricks does not have")
        fields: dict[str, Any] = {
            key: (type(default) if isinstance(default, bool | int | float | str) else Any, default)
            for key, default in (built | DEFAULTS.get(spelled[0], {})).items()
            if key not in SUPPLIED | set(Backbone.model_fields)
            and isinstance(default, bool | int | float | str | list | type(None) | type(...))
        }
        summary = f"PyTorch Geometric's {spelled[0]}; its documentation describes the options."
        backbone = create_model(spelled[0], __base__=Geometric, __doc__=summary, **fields)
        backbone.conv, backbone.takes_edge_features, backbone.needs_degrees = (
            kind,
            "edge_attr" in called,
            "deg" in built,
        )
        return backbone


class Geometric(Backbone):
    conv: ClassVar[Any]

    def convolution(self, site: Site) -> nn.Module:
        name, data = self.conv.__name__, site.setup.data
        if data.weighted and "edge_weight" not in _arguments(self.conv.forward):
            raise InputError(f"{name} cannot use the data's edge weights; rename that column to make it a feature")
        try:
            return GeometricConvolution(self._built(site), site)
        except Exception as error:
            edges = "; it may need edge features, which --with edge_features gives" * (
                self.takes_edge_features and not site.has_edge_state
            )
            raise InputError(f"{name} cannot be the backbone here: {error!r}{edges}") from error

    def _built(self, site: Site) -> Any:
        options = {key: value for key, value in self if key not in Backbone.model_fields}
        wanted, data, edge_width = (
            _arguments(self.conv.__init__),
            site.setup.data,
            site.setup.hidden if site.has_edge_state else None,
        )
        heads = options.get("heads", 1) if options.get("concat") else 1
        supplied: dict[str, Any] = {
            "in_channels": site.in_width,
            "channels": site.in_width,
            # Without in_channels, out_channels is the width of both ends.
            "out_channels": max(1, site.width // heads) if "in_channels" in wanted else max(site.in_width, site.width),
            "edge_dim": edge_width,
            "in_edge_channels": edge_width,
            "dim": edge_width or 0,
            "deg": torch.tensor(data.degrees or (0, 0, 1)),  # `show` reads no data
            "num_relations": (*data.edge.codes, 1)[0],
        }
        if wanted.get("nn") is ...:
            name = self.conv.__name__
            sizes = (
                (edge_width or 1, site.in_width * site.width)
                if "in_channels" in wanted
                else (site.in_width * (1 + (name == "EdgeConv")), site.width)
            )
            supplied["nn"] = nn.Sequential(
                nn.Linear(sizes[0], site.width), site.activation(), nn.Linear(site.width, sizes[1])
            )
            supplied["nn"].in_channels = sizes[0]
        return self.conv(**options, **{key: value for key, value in supplied.items() if key in wanted})


class GeometricConvolution(nn.Module):
    """A linear map follows if the convolution does not give the layer's width."""

    def __init__(self, conv: nn.Module, site: Site) -> None:
        super().__init__()
        self.conv, self.inputs = conv, INPUTS & set(_arguments(conv.forward))
        self.resize: nn.Module = nn.Identity()
        nodes, rows = torch.arange(3), torch.zeros(3, 1, dtype=torch.long)
        ring = Batch(
            ops.Edges(nodes.roll(1), nodes, 3),
            ops.Edges(nodes, rows[:, 0], 1, num_sources=3),
            {},
            {"codes": rows},
            {},
            rows,
        )
        with torch.no_grad():  # now, so that what it cannot do is known before training
            width = self.eval()(
                torch.ones(3, site.in_width), torch.ones(3, site.setup.hidden) if site.has_edge_state else None, ring
            )[0].shape[1]
        self.resize = self.resize if width == site.width else nn.Linear(width, site.width)
        self.train()

    def forward(self, x: Tensor, e: Tensor | None, batch: Batch) -> States:
        edges, codes = batch.edges, batch.edge.get("codes")
        kept = slice(None) if edges.weight is None else edges.weight > 0  # drop_edge hides an edge by weighing it 0
        on_edges = {
            "edge_attr": e,
            "edge_weight": edges.weight,
            "edge_type": torch.zeros_like(edges.source) if codes is None else codes[:, 0].long(),
        }
        given = {name: rows[kept] for name, rows in on_edges.items() if rows is not None}
        given |= {
            "x": x,
            "edge_index": torch.stack([edges.source, edges.target])[:, kept],
            "x_0": batch.carry.setdefault("x_0", x),
            "batch": batch.members.target,
        }
        return self.resize(self.conv(**{name: value for name, value in given.items() if name in self.inputs})), None
