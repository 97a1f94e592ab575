"""Reading a source, checking it, and keeping the result in the cache."""

import json
import os
import zlib
from dataclasses import replace
from importlib.metadata import version
from pickle import UnpicklingError
from zipfile import BadZipFile

import torch
from torch import Tensor

from gtricks.data.cache import Stored, cached, digest_files
from gtricks.data.dataset import Dataset, Source
from gtricks.data.graphs import Graphs
from gtricks.data.layout import Layout, Shapes, Target
from gtricks.data.splits import Split
from gtricks.errors import InputError

_DAMAGE = (ValueError, LookupError, TypeError, EOFError, OSError, UnpicklingError, BadZipFile, zlib.error)


def tensors_of(data: Dataset) -> dict[str, Tensor]:
    splits = {
        f"split.{index}.{name}": rows
        for index, split in enumerate(data.splits)
        for name, rows in split._asdict().items()
    }
    rare = {name: rows for name, rows in (("bounds", data.bounds), ("pairs", data.pairs)) if rows is not None}
    return {**data.graphs.tensors(), "y": data.y, **splits, **rare}


def numbered_layout(shapes: Shapes) -> Layout:
    classes = tuple(map(str, range({"regression": 0, "multiclass": shapes.outputs}.get(shapes.task, 2))))
    count = shapes.columns
    targets = tuple(Target(name="y" if count == 1 else f"y{index}", classes=classes) for index in range(count))
    return Layout(source="named", given=shapes, targets=targets)


def _read(source: Source) -> Dataset:
    shapes = source.shapes()
    if shapes is None:  # users' own data, whose readers name each fault themselves
        return source.read()
    try:
        data = source.read()
        data.check(shapes)
    except _DAMAGE as error:
        where = os.path.commonpath(paths) if (paths := source.files()) else type(source).__name__
        raise InputError(f"{where} does not hold the data that is due ({error}); replace or delete it") from error
    return replace(data, layout=data.layout or numbered_layout(shapes))


def load_dataset(source: Source) -> Dataset:
    """Its `layout` is always there."""

    def store() -> Stored:
        data = _read(source)
        assert data.layout is not None
        # As a tensor, because safetensors limits its texts to 100 MB.
        words = torch.frombuffer(bytearray(json.dumps([data.notes, data.keys]).encode()), dtype=torch.uint8)
        return {**tensors_of(data), "words": words}, {
            "layout": data.layout.model_dump_json(),
            "splits": str(len(data.splits)),
        }

    if (paths := source.files()) is None:
        return _read(source)
    tensors, texts = cached(
        source, json.dumps([digest_files(paths), list(map(str, paths)), *map(version, source.libraries)]), store
    )
    splits = [
        Split(*(tensors[f"split.{index}.{name}"] for name in Split._fields)) for index in range(int(texts["splits"]))
    ]
    notes, keys = json.loads(tensors["words"].numpy().tobytes())
    layout = Layout.model_validate_json(texts["layout"])
    return Dataset(
        Graphs.from_tensors(tensors), tensors["y"], splits, list(map(tuple, notes)), layout, tensors.get("bounds"), keys
    )
