"""Derived data on disk, keyed by content, options and code."""

import contextlib
import functools
import hashlib
import inspect
import json
import os
import zlib
from collections.abc import Callable, Iterable, Mapping
from importlib.metadata import version
from pathlib import Path
from pickle import UnpicklingError
from zipfile import BadZipFile

from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from gtricks.data.dataset import Dataset, Source, Split
from gtricks.data.graphs import Graphs
from gtricks.errors import InputError
from gtricks.files import atomic, cache_folder
from gtricks.options import Options

Stored = tuple[dict[str, Tensor], dict[str, str]]  # tensors, and texts


def write_tensors(path: Path, tensors: Mapping[str, Tensor], texts: dict[str, str] | None = None) -> None:
    separate, seen = {}, set()
    for name, rows in tensors.items():  # safetensors refuses tensors that share memory
        memory = rows.untyped_storage().data_ptr()
        separate[name] = (rows.clone() if memory in seen else rows).contiguous()
        seen.add(memory)
    with atomic(path) as partial:
        try:
            save_file(separate, partial, texts)
        except SafetensorError as error:
            raise OSError(f"cannot write {path}: {error}") from error


def read_tensors(path: Path) -> Stored:
    with safe_open(path, "pt") as file:
        return {name: file.get_tensor(name) for name in file.keys()}, file.metadata() or {}  # noqa: SIM118 (not a dict)


def _digest_files(paths: Iterable[Path]) -> str:
    digest = hashlib.sha256()
    for path in paths:
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()


def digest_tensors(tensors: Mapping[str, Tensor]) -> str:
    digest = hashlib.sha256()
    for name, rows in sorted(tensors.items()):
        digest.update(f"{name} {rows.dtype} {list(rows.shape)}".encode())
        digest.update(rows.contiguous().numpy().data)
    return digest.hexdigest()


@functools.cache
def _core_version() -> str:
    core = Path(__file__).parents[1]
    return _digest_files(sorted([*core.glob("data/*.py"), *core.glob("ops/**/*.py")]))


def _cached(plugin: Options, inputs: str, make: Callable[[], Stored]) -> Stored:
    try:
        code = _digest_files(Path(inspect.getfile(kind)) for kind in type(plugin).__mro__ if issubclass(kind, Options))
    except (OSError, TypeError):  # defined in a notebook, so there is no telling when it changes
        return make()
    key = [inputs, type(plugin).__qualname__, plugin.model_dump_json(), code, _core_version()]
    path = cache_folder() / f"{hashlib.sha256(json.dumps(key).encode()).hexdigest()[:32]}.safetensors"
    with contextlib.suppress(OSError, SafetensorError):  # missing or damaged
        return read_tensors(path)
    stored = make()
    with contextlib.suppress(OSError):  # a cache that cannot be written only costs time
        write_tensors(path, *stored)
    return stored


def load_dataset(source: Source) -> Dataset:
    paths = source.files()

    def read() -> Stored:
        try:
            data = source.read()
            data.check(source.shapes())
        except (
            ValueError,
            LookupError,
            TypeError,
            EOFError,
            OSError,
            UnpicklingError,
            BadZipFile,
            zlib.error,
        ) as error:
            where = os.path.commonpath(paths) if paths else type(source).__name__
            raise InputError(f"{where} does not hold the data that is due ({error}); replace or delete it") from error
        splits = {
            f"split.{index}.{name}": rows
            for index, split in enumerate(data.splits)
            for name, rows in split._asdict().items()
        }
        return {**data.graphs.tensors(), "y": data.y, **splits}, {
            "notes": json.dumps(data.notes),
            "splits": str(len(data.splits)),
        }

    tensors, texts = _cached(source, _digest_files(paths) + "".join(map(version, source.libraries)), read)
    splits = [
        Split(*(tensors[f"split.{index}.{name}"] for name in Split._fields)) for index in range(int(texts["splits"]))
    ]
    return Dataset(Graphs.from_tensors(tensors), tensors["y"], splits, json.loads(texts["notes"]))


def prepare_graphs(trick: Options, prepare: Callable[..., Graphs | None], graphs: Graphs) -> Graphs:
    """`prepare(graphs=graphs)`, of which only the tensors that it made are stored."""
    before = graphs.tensors()

    def run() -> Stored:
        result = prepare(graphs=graphs)
        after = before if result is None else result.tensors()
        return {name: rows for name, rows in after.items() if rows is not before.get(name)}, {
            "names": json.dumps(list(after))
        }

    made, texts = _cached(trick, digest_tensors(before), run)
    return Graphs.from_tensors({name: {**before, **made}[name] for name in json.loads(texts["names"])})
