"""Downloads and converts a release, once.

The converted file gets its name only when it is whole and on disk, so a kill at any point leaves
either a usable model or none. One process installs at a time.
"""

from __future__ import annotations

import hashlib
import io
import os
import shutil
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from huggingface_hub import hf_hub_download
from huggingface_hub.errors import RevisionNotFoundError
from tqdm import tqdm  # type: ignore[import-untyped]

from camel_deep.models.errors import ModelError
from camel_deep.models.local.convert import convert
from camel_deep.models.local.release import HubFile, Release
from camel_deep.models.provider import Progress

_ELSEWHERE = "or set CAMEL_DEEP_CACHE_DIR to another folder"


def install(release: Release, cache: Path, progress: Progress) -> Path:
    """The path of the converted model."""
    target = release.path(cache)
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        lock = FileLock(target.with_suffix(".lock"))
        try:
            lock.acquire(blocking=False)
        except Timeout:
            progress(f"Waiting for another process that is setting up {release.title}")
            lock.acquire()
        try:
            work = target.with_suffix(".download")
            if not target.exists():
                _build(release, work, target, progress)
            shutil.rmtree(work, ignore_errors=True)
        finally:
            lock.release()
    except OSError as error:
        raise ModelError(
            f"The local model could not be saved in {target.parent}: {error.strerror or error}. "
            f"Fix that, {_ELSEWHERE}."
        ) from None
    return target


def _build(release: Release, work: Path, target: Path, progress: Progress) -> None:
    work.mkdir(exist_ok=True)
    missing = _keep_whole_files(release, work)
    needed, free = sum(file.size for file in missing) + release.converted_size, shutil.disk_usage(work).free
    if free < needed:
        raise ModelError(
            f"Setting up the local model needs {needed / 1e9:.1f} GB in {target.parent}, and "
            f"{free / 1e9:.1f} GB is free. Free some space, {_ELSEWHERE}."
        )
    total = release.download_size
    bar = _Bar(f"Downloading {release.title} ({total / 1e9:.1f} GB, once)", progress)
    done = total - sum(file.size for file in missing)

    def advance(count: float) -> None:
        nonlocal done
        done += int(count)
        bar.show(done / total)

    for file in missing:
        advance(0)
        _download(release, file, work, advance)
    unfinished = work / "unfinished.gguf"
    convert(work, unfinished, _Bar(f"Converting {release.title}", progress).show)
    with unfinished.open("r+b") as stream:
        os.fsync(stream.fileno())
    unfinished.replace(target)


def _keep_whole_files(release: Release, work: Path) -> list[HubFile]:
    """Clear out what an interrupted run left, but for finished downloads. Returns the files to fetch."""
    whole = {file.name for file in release.files if _matches(work / file.name, file)}
    for entry in work.iterdir():
        if entry.is_dir():
            shutil.rmtree(entry)
        elif entry.name not in whole:
            entry.unlink()
    return [file for file in release.files if file.name not in whole]


def _download(release: Release, file: HubFile, work: Path, advance: Callable[[float], None]) -> None:
    class Counter(tqdm):  # type: ignore[misc]
        def __init__(self, *arguments: Any, **options: Any) -> None:
            super().__init__(total=options.get("total"), file=io.StringIO())

        def update(self, n: float | None = 1) -> None:
            advance(n or 0)

    def fetch(revision: str) -> None:
        hf_hub_download(release.repository, file.name, revision=revision, local_dir=work, tqdm_class=Counter)

    try:
        try:
            fetch(release.revision)
        except RevisionNotFoundError:
            fetch("main")  # A mirror may number its commits differently. The digest is the real pin.
    except Exception as error:
        if isinstance(error, OSError) and error.filename:
            raise
        raise ModelError(
            f"{file.name} of {release.repository} could not be downloaded ({type(error).__name__}). "
            "Check the network and run again, or name a file that you have with local:PATH.gguf."
        ) from None
    if not _matches(work / file.name, file):
        (work / file.name).unlink()
        raise ModelError(
            f"The download of {file.name} of {release.repository} does not have the expected SHA-256, and "
            "was deleted. Run again. If it happens again, check HF_ENDPOINT and any proxy."
        )


def _matches(path: Path, file: HubFile) -> bool:
    if not path.is_file() or path.stat().st_size != file.size:
        return False
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest() == file.sha256


class _Bar:
    """A progress bar as lines of text: one for each twentieth, and more when those are slow."""

    def __init__(self, title: str, progress: Progress) -> None:
        self._title = title
        self._progress = progress
        self._filled = -1
        self._shown_at = 0.0

    def show(self, fraction: float) -> None:
        fraction = min(max(fraction, 0), 1)
        filled = int(fraction * 20)
        if filled != self._filled or time.monotonic() - self._shown_at > 15:
            self._filled, self._shown_at = filled, time.monotonic()
            self._progress(f"{self._title} [{'#' * filled:.<20}] {int(fraction * 100)}%")
