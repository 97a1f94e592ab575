"""Modules that see the batch, and the rule for when a tree of them runs as one fused op."""

from itertools import chain
from operator import attrgetter, is_
from typing import Any

import torch
from torch import nn

from gtricks.data import Batch
from gtricks.ops.fusion import Fused, kernels_on
from gtricks.ops.tape import OPEN

# Exact types only: a subclass may do anything. A `Chain` runs these through ops instead of calling them.
_KNOWN = {nn.Linear, nn.ReLU, nn.GELU, nn.Identity, nn.ModuleList, nn.ModuleDict}
_ROW_BY_ROW = _KNOWN | {nn.Sequential, nn.LayerNorm, nn.Embedding, nn.SiLU, nn.ELU, nn.LeakyReLU, nn.Tanh, nn.Sigmoid}


class Block(nn.Module):
    """A module that is handed the batch: `forward(x, batch)` in a slot.

    Set `handles_padding` if padding rows cannot reach real ones through it; see `Batch.mask`.

    Set `fusable` if `forward` does nothing to its inputs and parameters but pass them to `gtricks.ops` and to other
    blocks. On the CPU it then runs once for training and once for evaluation, and what it did is replayed; whatever
    else must happen at every call goes through `ops.each_call`.
    """

    fusable = False
    handles_padding = False

    def __init_subclass__(cls) -> None:
        # These are promises about `forward`, so a new `forward` must make them again.
        for promise in ("fusable", "handles_padding"):
            if "forward" in vars(cls) and promise not in vars(cls):
                setattr(cls, promise, False)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if kernels_on():
            if OPEN.get() is not None:
                return self.forward(*args, **kwargs)
            if _suits_kernels((*args, *kwargs.values())):
                tree = self.__dict__.get("_tree")
                if tree is None or not tree.is_current():
                    tree = self.__dict__["_tree"] = _Tree(self)
                if tree.fused is not None:
                    return tree.fused(*args, _mode=tree.mode(), **kwargs)
        return super().__call__(*args, **kwargs)

    def __getstate__(self) -> dict[str, Any]:
        state: dict[str, Any] = super().__getstate__()  # type: ignore[no-untyped-call]
        state.pop("_tree", None)
        return state


class _Tree:
    """A block's modules and tensors as last seen. Users may swap them, add hooks or change the dtype at any time."""

    def __init__(self, block: Block) -> None:
        self._modules = list(block.modules())
        self._tables: list[Any] = [
            table for each in self._modules for table in (each._modules, each._parameters, each._buffers)
        ]
        self._hooks = [table for each in self._modules for table in _hook_tables(each)]
        self._parameters = list(block.parameters())
        self._tensors = [*self._parameters, *block.buffers()]
        self._members, self._marks = self._contents(), self._addresses_and_hooks()
        usable = all(each.is_cpu and each.is_contiguous() for each in self._tensors)
        self.fused = Fused(block.forward, self._tensors) if usable and can_fuse(block) else None

    def _contents(self) -> list[Any]:
        return list(chain.from_iterable(map(dict.values, self._tables)))

    def _addresses_and_hooks(self) -> list[int]:
        return [*map(torch.Tensor.data_ptr, self._tensors), any(self._hooks)]

    def is_current(self) -> bool:
        now = self._contents()
        return (
            len(now) == len(self._members)
            and all(map(is_, now, self._members))
            and self._marks == self._addresses_and_hooks()
        )

    def mode(self) -> bytes:
        return bytes(map(attrgetter("training"), self._modules)) + bytes(
            map(attrgetter("requires_grad"), self._parameters)
        )


def _suits_kernels(args: tuple[Any, ...]) -> bool:
    batch = next((arg for arg in args if isinstance(arg, Batch)), None)
    if batch is None or not batch.y.is_cpu or batch.real is not None or batch.edges.learned:
        return False
    if any(map(callable, args)):  # a wrapper: only its parent knows whether what it wraps can be fused
        return False
    tensors = (
        each for arg in args for each in (arg if isinstance(arg, list) else [arg]) if isinstance(each, torch.Tensor)
    )
    return all(tensor.dtype is torch.float32 and tensor.dim() == 2 for tensor in tensors)


def _hook_tables(module: nn.Module) -> tuple[dict[int, Any], ...]:
    return module._forward_hooks, module._forward_pre_hooks, module._backward_hooks


def is_watched(module: nn.Module) -> bool:
    """Whether someone has a torch hook on it, and so must see it called, with tensors."""
    return any(_hook_tables(module))


def can_fuse(root: nn.Module) -> bool:
    return all(parameter.dtype is torch.float32 for parameter in root.parameters()) and all(
        (type(module) in _KNOWN or getattr(module, "fusable", False))
        and not is_watched(module)
        and getattr(module, "approximate", "none") == "none"
        for module in root.modules()
    )


def without_padding_support(model: nn.Module) -> list[str]:
    """The names of the modules that must never see a padding row."""
    return [
        name
        for name, module in model.named_modules()
        if not (type(module) in _ROW_BY_ROW or getattr(module, "handles_padding", False))
    ]
