"""The precision of the factors in matrix products."""

import contextlib
from contextvars import ContextVar
from typing import Literal

import torch
from torch import Tensor

from gtricks.ops.context import holding

Precision = Literal["float32", "bfloat16"]

_PRECISION = ContextVar[Precision]("precision", default="float32")


def products_in(precision: Precision) -> contextlib.AbstractContextManager[None]:
    """With bfloat16, `linear` (also its gradients) and `orthogonalized` round their factors. Tensors stay float32."""
    return holding(_PRECISION, precision)


def rounds_factors() -> bool:
    return not torch.compiler.is_compiling() and _PRECISION.get() == "bfloat16"


def as_factor(x: Tensor) -> Tensor:
    return x.bfloat16() if rounds_factors() else x
