"""An ensemble's predictions as named columns."""

import itertools
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from gtricks.data.layout import Layout

_POWERS_OF_TEN = [float(10**power) for power in range(291)]  # pow() is not exact


def _rounded(values: Tensor, digits: int = 7) -> Any:
    """The models have seven digits, but a value may add those of a large mean."""
    exact = values.double()
    places = (digits - 1 - exact.abs().log10().floor()).nan_to_num().clamp(-290, 290)
    scale = torch.tensor(_POWERS_OF_TEN, dtype=torch.float64)[places.abs().long()]
    return torch.where(places >= 0, (exact * scale).round() / scale, (exact / scale).round() * scale).numpy()


def answer_columns(layout: Layout, predictions: Tensor) -> dict[str, Any]:
    """`predictions` is [models, rows, outputs]. The spread is of the value, or of the predicted class's probability."""
    if layout.given.task == "sequence":  # at each position, the token that most models give
        (target,), tokens = layout.targets, predictions.mode(0).values.long().tolist()
        texts = (itertools.takewhile(target.classes[-1].__ne__, map(target.classes.__getitem__, row)) for row in tokens)
        return {f"{target.name}_pred": list(map(" ".join, texts))}
    mean = predictions.mean(0)
    spread = predictions.std(0) if len(predictions) > 1 and mean.numel() else torch.zeros_like(mean)
    columns: dict[str, Any] = {}
    for index, target in enumerate(layout.targets):
        own = spread[:, index]
        if not target.classes:
            columns[f"{target.name}_pred"] = _rounded(mean[:, index], 12)
        else:
            chances = (
                mean if layout.given.task == "multiclass" else torch.stack([1 - mean[:, index], mean[:, index]], dim=1)
            )
            chosen = chances.argmax(1)
            columns[f"{target.name}_pred"] = [target.classes[each] for each in chosen.tolist()]
            columns |= {
                f"{target.name}_prob_{name}": _rounded(column)
                for name, column in zip(target.classes, chances.T, strict=True)
            }
            own = spread.gather(1, chosen[:, None])[:, 0] if layout.given.task == "multiclass" else own
        columns[f"{target.name}_std"] = _rounded(own)
    return columns


def free_names(wanted: Iterable[str], taken: Iterable[str]) -> list[str]:
    """The wanted names, with _2 or the like where one is taken."""
    used, names = {name.strip().casefold() for name in taken}, []
    for name in wanted:
        candidates = itertools.chain([name], (f"{name}_{count}" for count in itertools.count(2)))
        names.append(next(each for each in candidates if each.strip().casefold() not in used))
        used.add(names[-1].strip().casefold())
    return names
