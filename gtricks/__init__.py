"""Tricks for training graph neural networks, as plugins that a TOML recipe stacks onto a backbone.

The functions are in `gtricks.api`, which is imported on first use because it needs torch.
"""

import importlib
from typing import TYPE_CHECKING, Any

from gtricks.errors import InputError, TrainingError
from gtricks.registry import installed

if TYPE_CHECKING:
    from gtricks.api import (
        Built,
        Recipe,
        ablate,
        build,
        check_trick,
        compare,
        describe,
        load_model,
        load_recipe,
        new_trick,
        predict,
        run,
        tune,
    )

__all__ = [
    "Built",
    "InputError",
    "Recipe",
    "TrainingError",
    "ablate",
    "build",
    "check_trick",
    "compare",
    "describe",
    "installed",
    "load_model",
    "load_recipe",
    "new_trick",
    "predict",
    "run",
    "tune",
]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'gtricks' has no attribute {name!r}")
    return getattr(importlib.import_module("gtricks.api"), name)
