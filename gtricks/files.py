"""Where files live, and writing them so that no reader sees half of one."""

import contextlib
import os
import uuid
from collections.abc import Iterator
from pathlib import Path

import platformdirs

PARTIAL_FILES = f".{'[0-9a-f]' * 32}.*"


def data_folder() -> Path:
    return Path(os.environ.get("GTRICKS_DATA") or platformdirs.user_data_dir("gtricks")).expanduser()


def cache_folder() -> Path:
    return Path(os.environ.get("GTRICKS_CACHE") or platformdirs.user_cache_dir("gtricks")).expanduser()


@contextlib.contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """A temporary path to write to, which becomes `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}.{path.name}")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write(path: Path, content: str | bytes) -> None:
    with atomic(path) as partial:
        partial.write_bytes(content.encode() if isinstance(content, str) else content)
