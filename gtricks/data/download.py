"""Fetching a benchmark's files, once."""

import http.client
import shutil
import tarfile
import tempfile
import urllib.request
import zipfile
from collections.abc import Callable, Mapping
from pathlib import Path, PurePosixPath
from typing import IO

from gtricks.errors import InputError
from gtricks.files import atomic, data_folder


def _fetch(folder: str, urls: Mapping[str, str], take: Callable[[str, IO[bytes], list[Path]], None]) -> list[Path]:
    root = data_folder() / folder
    missing = {name: url for name, url in urls.items() if not (root / name).exists()}
    wanted = {url: [name for name in missing if missing[name] == url] for url in missing.values()}
    for url, names in wanted.items():
        try:
            with urllib.request.urlopen(url, timeout=20) as response, tempfile.TemporaryFile() as body:
                shutil.copyfileobj(response, body)
                if getattr(response, "length", 0):  # reading in pieces does not notice a connection that closed early
                    raise OSError("the download was cut short")
                body.seek(0)
                take(url, body, [root / name for name in names])
        except (OSError, http.client.HTTPException, zipfile.BadZipFile, tarfile.TarError, EOFError, KeyError) as error:
            places = "".join(f"\n  {', '.join(names)} from {url}" for url, names in wanted.items())
            raise InputError(
                f"files are missing from {root} and could not be downloaded ({error}). "
                f"Put these there, or set GTRICKS_DATA to the folder that holds {folder}:{places}"
            ) from error
    return [root / name for name in urls]


def fetch(folder: str, urls: Mapping[str, str]) -> list[Path]:
    """The paths of the files `urls` names, in `folder` of the data folder. One that is missing is downloaded.

    A file whose URL is of a zip archive is taken from that archive.
    """

    def take(url: str, body: IO[bytes], paths: list[Path]) -> None:
        archive = zipfile.ZipFile(body) if ".zip" in url else None
        members = {PurePosixPath(member).name: member for member in archive.namelist()} if archive else {}
        for path in paths:
            with atomic(path) as partial, partial.open("wb") as file:
                shutil.copyfileobj(archive.open(members[path.name]) if archive else body, file)

    return _fetch(folder, urls, take)


def fetch_folders(folder: str, urls: Mapping[str, str]) -> list[Path]:
    """The same for whole folders, each at the top of a zip or tar archive."""

    def take(url: str, body: IO[bytes], paths: list[Path]) -> None:
        paths[0].parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=paths[0].parent) as unpacked:
            if ".zip" in url:
                zipfile.ZipFile(body).extractall(unpacked)
            else:
                with tarfile.open(fileobj=body) as archive:
                    archive.extractall(unpacked, filter="data")
            for path in paths:
                Path(unpacked, path.name).rename(path)

    return _fetch(folder, urls, take)
