"""Derived data on disk, keyed by content, options and code."""

import contextlib
import functools
import hashlib
import inspect
import json
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from gtricks.data.graphs import Graphs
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


def digest_files(paths: Iterable[Path]) -> str:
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
    return digest_files(sorted([*core.glob("data/**/*.py"), *core.glob("ops/**/*.py")]))


def cached(plugin: Options, inputs: str, make: Callable[[], Stored]) -> Stored:
    try:
        code = digest_files(Path(inspect.getfile(kind)) for kind in type(plugin).__mro__ if issubclass(kind, Options))
    except (OSError, TypeError):  # defined in a notebook, so there is no telling when it changes
        return make()
    key = [inputs, type(plugin).__qualname__, plugin.model_dump_json(), code, _core_version()]
    path = cache_folder() / f"{hashlib.sha256(json.dumps(key).encode()).hexdigest()[:32]}.safetensors"
    with contextlib.suppress(OSError, SafetensorError):  # missing or damaged
        return read_tensors(path)
    stored = make()
    with contextlib.suppress(OSError, SafetensorError):  # a cache that cannot be written only costs time
        write_tensors(path, *stored)
        return read_tensors(path)  # mapped from the file, so that the system can take back what is not in use
    return stored


def prepare_graphs(trick: Options, prepare: Callable[..., Graphs | None], graphs: Graphs) -> Graphs:
    """`prepare(graphs=graphs)`, of which only the tensors that it made are stored."""
    before = graphs.tensors()

    def run() -> Stored:
        result = prepare(graphs=graphs)
        after = before if result is None else result.tensors()
        return {name: rows for name, rows in after.items() if rows is not before.get(name)}, {
            "names": json.dumps(list(after))
        }

    made, texts = cached(trick, digest_tensors(before), run)
    return Graphs.from_tensors({name: {**before, **made}[name] for name in json.loads(texts["names"])})
