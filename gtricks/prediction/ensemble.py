"""A run's models together."""

from collections.abc import Callable, Sequence
from pathlib import Path

import torch
from torch import Tensor

from gtricks.data import Batcher, Graphs
from gtricks.data.layout import Column
from gtricks.errors import InputError
from gtricks.model import Model
from gtricks.model.stack import TrickStack
from gtricks.train import RunFolder
from gtricks.train.hardware import choose_device


class Ensemble:
    """The finished replicates or, if there is none, those that have best weights so far."""

    def __init__(self, run: Path | str, device: str = "auto", plugins: Sequence[str | Path] = ()) -> None:
        self.folder, self.device = RunFolder(run, plugins), choose_device(device)
        result, self.recipe = self.folder.result(), self.folder.recipe()
        finished = {(each["seed"], each["split"]) for each in result["seeds"]}
        chosen = [each for each in result["replicates"] if (each["seed"], each["split"]) in finished]
        chosen = chosen or [each for each in result["replicates"] if self.folder.replicate(each["name"]).best.exists()]
        if not chosen:
            raise InputError(f"{self.folder.path} has no weights: its training ended before the first epoch did")
        self.count, self.complete = len(chosen), result["status"] == "done"
        self.layouts = {each["split"]: self.folder.layout(each["split"]) for each in chosen}
        self.layout = next(iter(self.layouts.values()))  # for what all splits share
        self._models: dict[int, list[Model]] = {split: [] for split in self.layouts}
        for each in chosen:
            self._models[each["split"]].append(self.folder.model(each["seed"], each["split"]).to(self.device))
        self._stack = TrickStack(self.recipe.tricks, cached=False)

    def predictions(
        self,
        graphs: Graphs,
        read: Sequence[Column],
        labels: Callable[[int], Tensor] | None = None,
        pairs: Tensor | None = None,
    ) -> Tensor:
        """[models, rows, outputs] for `graphs` or `pairs`. `labels(split)` are those that label tricks may see."""
        shapes, predictions, batcher, columns = self.layout.given, [], None, None
        for name in ("node", "edge"):
            given, due = getattr(graphs, name).get("values", torch.zeros(0, 0)).shape[1], getattr(shapes, name).values
            if given != due:
                raise InputError(
                    f"the input has a matrix of {given} {name} features, but the model was trained with {due}"
                )
        rows = len(graphs) if shapes.level == "graph" else graphs.num_nodes if pairs is None else len(pairs)
        if not rows:
            return torch.zeros(1, 0, shapes.outputs)
        for split, layout in self.layouts.items():
            if batcher is None or layout.columns != columns:
                batcher, columns = (
                    Batcher(self._stack.prepare(layout.encode(graphs, read)), shapes.level, self.device),
                    layout.columns,
                )
            if pairs is not None:
                predictions += [batcher.apply_to_pairs(model.predict, pairs) for model in self._models[split]]
                continue
            y = torch.full((rows, shapes.columns), torch.nan) if labels is None else labels(split)
            predictions += [
                batcher.apply(model.predict, torch.arange(len(graphs)), model.labels.standardized(y).to(self.device))
                for model in self._models[split]
            ]
        return predictions[0][None] if len(predictions) == 1 else torch.stack(predictions)
