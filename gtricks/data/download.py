"""Fetching a benchmark's files, once."""

import http.client
import shutil
import tempfile
import urllib.request
import zipfile
from collections.abc import Mapping
from pathlib import Path, PurePosixPath

from gtricks.errors import InputError
from gtricks.files import atomic, data_folder


def fetch(folder: str, urls: Mapping[str, str]) -> list[Path]:
    """The paths of the files `urls` names, in `folder` of the data folder. One that is missing is downloaded.

    A file whose URL is of a zip archive is taken from that archive.
    """
    root = data_folder() / folder
    missing = {name: url for name, url in urls.items() if not (root / name).is_file()}
    wanted = {url: [name for name in missing if missing[name] == url] for url in missing.values()}
    for url, names in wanted.items():
        try:
            _download(url, root, names)
        except (OSError, http.client.HTTPException, zipfile.BadZipFile, KeyError) as error:
            places = "".join(f"\n  {', '.join(names)} from {url}" for url, names in wanted.items())
            raise InputError(
                f"files are missing from {root} and could not be downloaded ({error}). "
                f"Put these there, or set GTRICKS_DATA to the folder that holds {folder}:{places}"
            ) from error
    return [root / name for name in urls]


def _download(url: str, root: Path, names: list[str]) -> None:
    with urllib.request.urlopen(url, timeout=20) as response, tempfile.TemporaryFile() as body:
        shutil.copyfileobj(response, body)
        if getattr(response, "length", 0):  # reading in pieces does not notice a connection that closed early
            raise OSError("the download was cut short")
        body.seek(0)
        archive = zipfile.ZipFile(body) if ".zip" in url else None
        members = {PurePosixPath(member).name: member for member in archive.namelist()} if archive else {}
        for name in names:
            with atomic(root / name) as partial, partial.open("wb") as file:
                shutil.copyfileobj(archive.open(members[PurePosixPath(name).name]) if archive else body, file)
