"""A sequence of modules that fuses each run of norm, activation, dropout and skip into one op."""

import functools
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from gtricks import ops
from gtricks.data import Batch, Rows
from gtricks.model.block import Block, is_watched
from gtricks.model.randomness import RandomBlock


class BatchNorm(Block):
    """As `nn.BatchNorm1d`, but it leaves padding out, and normalises a lone row with the running statistics."""

    fusable = handles_padding = True
    running_mean: Tensor
    running_var: Tensor

    def __init__(self, width: int, rows: Rows = "node", momentum: float = 0.1) -> None:
        super().__init__()
        self.rows, self.momentum = rows, momentum
        self.weight, self.bias = nn.Parameter(torch.ones(width)), nn.Parameter(torch.zeros(width))
        self.register_buffer("running_mean", torch.zeros(width))
        self.register_buffer("running_var", torch.ones(width))

    def statistics(self, batch: Batch) -> ops.BatchStatistics:
        mask = batch.mask(self.rows)
        return ops.BatchStatistics(
            self.weight, self.bias, self.running_mean, self.running_var, self.training, mask, momentum=self.momentum
        )

    def forward(self, x: Tensor, batch: Batch) -> Tensor:
        return ops.epilogue(x, self.statistics(batch))


class LayerNorm(Block):
    """As `nn.LayerNorm`: each row by itself."""

    fusable = handles_padding = True

    def __init__(self, width: int, eps: float = 1e-5) -> None:
        super().__init__()
        self.eps = eps
        self.weight, self.bias = nn.Parameter(torch.ones(width)), nn.Parameter(torch.zeros(width))

    def forward(self, x: Tensor, batch: Batch) -> Tensor:
        return ops.layer_norm(x, self.weight, self.bias, self.eps)


class Dropout(RandomBlock):
    fusable = handles_padding = True

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.rate = rate

    def draw(self) -> ops.Drop | None:
        return ops.each_call(self._draw) if self.training else None

    def _draw(self) -> ops.Drop:
        return ops.Drop(self.rate, self.next_key())

    def forward(self, x: Tensor, batch: Batch) -> Tensor:
        drop = self.draw()
        return x if drop is None else ops.epilogue(x, drop=drop)


class Skip(Block):
    """In a chain, adds the chain's `skip` argument, through `linear` if there is one."""

    fusable = handles_padding = True

    def __init__(self, linear: nn.Linear | None = None, *, before_norm: bool = False) -> None:
        super().__init__()
        self.linear, self.before_norm = linear, before_norm

    def forward(self, x: Tensor, batch: Batch, skip: Tensor) -> Tensor:
        if self.linear is None:
            return ops.add(x, skip)
        return ops.linear(skip, self.linear.weight, self.linear.bias, add=x)


def activation(name: ops.Activation) -> nn.Module:
    return nn.ReLU() if name == "relu" else nn.GELU()


_PARTS = ("norm", "activation", "dropout", "skip")  # of an epilogue, in its order
_ROLES = {
    BatchNorm: "norm",
    nn.ReLU: "activation",
    nn.GELU: "activation",
    Dropout: "dropout",
    Skip: "skip",
    nn.Linear: "linear",
    nn.Identity: "nothing",
}


class Stage(NamedTuple):
    """One op of a chain: an epilogue of the named parts, a `linear` map with or without the skip, or one `other`."""

    linear: str | None = None
    norm: str | None = None
    activation: str | None = None
    dropout: str | None = None
    skip: str | None = None
    other: str | None = None


def _role(module: Any) -> str:
    role = _ROLES.get(type(module), "other")
    plain = (role != "skip" or module.linear is None) and (type(module) is not nn.GELU or module.approximate == "none")
    return role if plain and not is_watched(module) else "other"


@functools.cache
def _plan(names: tuple[str, ...], roles: tuple[str, ...]) -> tuple[Stage, ...]:
    stages: list[dict[str, str]] = []
    reached = len(_PARTS)
    for name, role in zip(names, roles, strict=True):
        if role == "nothing":
            continue
        place = _PARTS.index(role) if role in _PARTS else len(_PARTS)
        joins_product = role == "skip" and bool(stages) and stages[-1].keys() == {"linear"}
        if not (joins_product or reached < place < len(_PARTS)):
            stages.append({})
        stages[-1][role], reached = name, place
    return tuple(Stage(**stage) for stage in stages)


class Chain(Block):
    """Named modules, applied in order. A module that is None is left out, and an unknown one is simply called."""

    fusable = handles_padding = True

    def __init__(self, **modules: nn.Module | None) -> None:
        super().__init__()
        for name, module in modules.items():
            if module is not None:
                self.add_module(name, module)

    def __call__(self, x: Any, *args: Any, **kwargs: Any) -> Any:
        return super().__call__(x, *args, **kwargs) if self._modules or is_watched(self) else x

    def stages(self) -> tuple[Stage, ...]:
        return _plan(tuple(self._modules), tuple(map(_role, self._modules.values())))

    def forward(self, x: Tensor, batch: Batch, skip: Tensor | None = None) -> Tensor:
        modules: Any = self._modules
        for linear, norm, act, dropout, joins, other in self.stages():
            if linear:
                x = ops.linear(x, modules[linear].weight, modules[linear].bias, add=skip if joins else None)
            elif other:
                module = modules[other]
                x = (
                    module(x, batch, skip)
                    if isinstance(module, Skip)
                    else module(x, batch)
                    if isinstance(module, Block)
                    else module(x)
                )
            else:
                statistics = modules[norm].statistics(batch) if norm else None
                name: ops.Activation | None = ("relu" if type(modules[act]) is nn.ReLU else "gelu") if act else None
                drop = modules[dropout].draw() if dropout else None
                if statistics or name or drop:
                    x = ops.epilogue(x, statistics, name, drop, skip if joins else None)
                elif joins and skip is not None:
                    x = ops.add(x, skip)
        return x
