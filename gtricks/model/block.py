"""Modules that see the batch, and the rule for when a tree of them runs as one fused op."""

from typing import Any

import torch
from torch import nn

from gtricks import ops
from gtricks.data import Batch
from gtricks.ops.tape import kernels_on, open_tape

# Exact types only: a subclass may do anything. A `Chain` runs these through ops instead of calling them.
_KNOWN = {nn.Linear, nn.ReLU, nn.GELU, nn.Identity, nn.ModuleList, nn.ModuleDict}
_ROW_BY_ROW = _KNOWN | {nn.Sequential, nn.LayerNorm, nn.Embedding, nn.SiLU, nn.ELU, nn.LeakyReLU, nn.Tanh, nn.Sigmoid}


class Block(nn.Module):
    """A module that is handed the batch: `forward(x, batch)` in a slot.

    Set `fusable` if `forward` does nothing to its inputs and parameters but pass them to `gtricks.ops`, to other blocks
    or to a `Chain`. Set `handles_padding` if padding rows cannot reach real ones through it; see `Batch.mask`.
    """

    fusable = False
    handles_padding = False

    def __init_subclass__(cls) -> None:
        # These are promises about `forward`, so a new `forward` must make them again.
        for promise in ("fusable", "handles_padding"):
            if "forward" in vars(cls) and promise not in vars(cls):
                setattr(cls, promise, False)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if open_tape() is not None:
            return self.forward(*args, **kwargs)
        if _suits_kernels((*args, *kwargs.values())) and can_fuse(self):
            return ops.fuse(self.forward, *args, **kwargs)
        return super().__call__(*args, **kwargs)


def _suits_kernels(args: tuple[Any, ...]) -> bool:
    batch = next((arg for arg in args if isinstance(arg, Batch)), None)
    if batch is None or not batch.y.is_cpu or batch.real is not None or batch.edges.learned or not kernels_on():
        return False
    return all(arg.dtype is torch.float32 and arg.dim() == 2 for arg in args if isinstance(arg, torch.Tensor))


def is_watched(module: nn.Module) -> bool:
    """Whether someone has a torch hook on it, and so must see it called, with tensors."""
    return bool(module._forward_hooks or module._forward_pre_hooks or module._backward_hooks)


def can_fuse(module: nn.Module) -> bool:
    """Asked at every call, because users may swap modules, add hooks or change the dtype at any time."""
    pending, float32 = [module], torch.float32
    for each in pending:
        kind = type(each)
        if not (kind in _KNOWN or getattr(each, "fusable", False)) or is_watched(each):
            return False
        if kind is nn.GELU and each.approximate != "none":
            return False
        for parameter in each._parameters.values():
            if parameter is not None and parameter.dtype is not float32:
                return False
        pending += [child for child in each._modules.values() if child is not None]
    return True


def without_padding_support(model: nn.Module) -> list[str]:
    """The names of the modules that must never see a padding row."""
    return [
        name
        for name, module in model.named_modules()
        if not (type(module) in _ROW_BY_ROW or getattr(module, "handles_padding", False))
    ]
