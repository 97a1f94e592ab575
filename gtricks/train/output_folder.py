"""What the folders of runs and of studies share: one writer at a time, and a JSON file with a format version."""

import contextlib
import itertools
import json
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, ClassVar, Self, TypeVar

import filelock

from gtricks.errors import InputError
from gtricks.files import PARTIAL_FILES, write

T = TypeVar("T")


class OutputFolder:
    kind: ClassVar[str]
    index: ClassVar[str]  # the name of the JSON file
    format: ClassVar[int]

    def __init__(self, path: Path | str) -> None:
        self.path = Path(path)

    @classmethod
    def check_choice(cls, out: Path | str | None, resume: bool) -> None:
        if resume and out is None:
            raise InputError(f"--resume needs --out, the folder of the {cls.kind} to go on with")
        if out is not None and not resume:
            cls(out).check_free()

    @classmethod
    def fresh(cls, name: str) -> Self:
        """A new folder under `runs`, which no other process can have been given."""
        stem = f"{name}-{time.strftime('%Y%m%d-%H%M%S')}"
        for attempt in itertools.count(1):
            path = Path("runs", stem if attempt == 1 else f"{stem}-{attempt}")
            with contextlib.suppress(FileExistsError):
                path.mkdir(parents=True)
                break
        return cls(path)

    def check_free(self) -> None:
        if self.path.exists() and (
            not self.path.is_dir() or any(not entry.name.startswith(".") for entry in self.path.iterdir())
        ):
            cure = (
                f"add --resume to go on with that {self.kind}, or choose another --out"
                if self.exists()
                else "choose another --out"
            )
            raise InputError(f"{self.path} is not an empty folder; {cure}")

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        try:
            lock = filelock.FileLock(self.path / ".lock").acquire(blocking=False)
        except filelock.Timeout as error:
            raise InputError(f"another process is writing to {self.path}") from error
        except OSError as error:
            raise InputError(f"cannot write to {self.path}: {error.strerror}; choose another --out") from error
        with lock:
            for left_by_a_kill in self.path.rglob(PARTIAL_FILES):
                left_by_a_kill.unlink()
            yield

    def exists(self) -> bool:
        return (self.path / self.index).is_file()

    def parsed(self, path: Path, parse: Callable[[bytes], T]) -> T:
        try:
            return parse(path.read_bytes())
        except (OSError, ValueError) as error:
            raise InputError(f"{path} cannot be read: {error}") from error

    def write_result(self, result: Mapping[str, Any]) -> None:
        stored = {
            "format": self.format,
            **{key: value for key, value in result.items() if key != self.kind},
        }  # the folder may move
        write(self.path / self.index, json.dumps(stored, indent=2) + "\n")

    def result(self) -> dict[str, Any]:
        try:
            result: dict[str, Any] = json.loads((self.path / self.index).read_bytes())
            version = int(result["format"])
        except (OSError, ValueError, LookupError, TypeError) as error:
            raise InputError(
                f"{self.path} is not a {self.kind} folder: {self.index} cannot be read ({error})"
            ) from error
        if version > self.format:
            raise InputError(
                f"{self.path} has format {version}, and this gtricks reads up to {self.format}; upgrade gtricks"
            )
        return {self.kind: str(self.path), **result}
