"""The precision of the factors in matrix products."""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Literal

import torch
from torch import Tensor

Precision = Literal["float32", "bfloat16"]

_PRECISION = ContextVar[Precision]("precision", default="float32")


@contextlib.contextmanager
def products_in(precision: Precision) -> Iterator[None]:
    """With bfloat16, `linear` (also its gradients) and `orthogonalized` round their factors. Tensors stay float32."""
    token = _PRECISION.set(precision)
    try:
        yield
    finally:
        _PRECISION.reset(token)


def rounds_factors() -> bool:
    return not torch.compiler.is_compiling() and _PRECISION.get() == "bfloat16"


def as_factor(x: Tensor) -> Tensor:
    return x.bfloat16() if rounds_factors() else x
