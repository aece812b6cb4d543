"""Locks that the kernel frees when their process dies, and that also hold between threads."""

from __future__ import annotations

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


@contextmanager
def locked(path: Path, *, wait: bool, keep: bool = False) -> Iterator[None]:
    """Hold the lock named by `path`. Without `wait`, raises BlockingIOError if it is taken.

    `keep` leaves the file, for a lock that is taken often: making and removing it slows the next sync.
    """
    path.parent.mkdir(mode=0o700, exist_ok=True)
    descriptor = _acquire(path, fcntl.LOCK_EX if wait else fcntl.LOCK_EX | fcntl.LOCK_NB)
    owner = os.getpid()
    try:
        yield
    finally:
        if os.getpid() == owner:
            if not keep:
                with suppress(OSError):
                    path.unlink()
            fcntl.flock(descriptor, fcntl.LOCK_UN)  # Closing would not do it while a forked child lives.
        os.close(descriptor)


def _acquire(path: Path, how: int) -> int:
    while True:
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)
        try:
            fcntl.flock(descriptor, how)
            # The last holder removes the file, and a lock on a removed file excludes nobody.
            with suppress(FileNotFoundError):
                if os.path.samestat(os.fstat(descriptor), os.stat(path)):
                    return descriptor
        except BaseException:
            os.close(descriptor)
            raise
        os.close(descriptor)
