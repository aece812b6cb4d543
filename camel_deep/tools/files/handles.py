"""Steps on a real file system that take a folder's descriptor and one name, and follow no link."""

from __future__ import annotations

import errno
import os
import stat
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import BinaryIO

from camel_deep.tools.files.backend import TEMPORARY, failure

_LOCK_SECONDS = 30
_listed: tuple[tuple[int, ...], frozenset[str]] = ((), frozenset())
"""The names in the folder that was last listed to check a spelling."""


def look(folder: int, name: str) -> os.stat_result | None:
    """Return the status of exactly `name`, or None if there is nothing by that name."""
    status = _status(folder, name)
    if status is not None and not _spelt_exactly(folder, name):
        raise failure(errno.EINVAL, "The name on disk is spelt differently: use the spelling that ls gives")
    return status


def _status(folder: int, name: str) -> os.stat_result | None:
    try:
        return os.stat(name, dir_fd=folder, follow_symlinks=False)
    except FileNotFoundError:
        return None


def _spelt_exactly(folder: int, name: str) -> bool:
    """Where case or Unicode form is ignored, one file answers to names that the policy tells apart."""
    global _listed
    if name.isascii() and _status(folder, name.swapcase()) is None:
        return True
    status = os.fstat(folder)
    version = status.st_dev, status.st_ino, status.st_mtime_ns, status.st_ctime_ns
    listed = _listed
    if listed[0] != version or name not in listed[1]:
        listed = _listed = version, frozenset(os.listdir(folder))
    return name in listed[1]


def open_folder(folder: int | None, name: str) -> int:
    """Open a folder, and fail if `name` has become anything else."""
    return os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=folder)


def require_file(status: os.stat_result | None) -> os.stat_result:
    """Raise unless `status` is that of an ordinary file."""
    if status is None:
        raise failure(errno.ENOENT)
    if stat.S_ISDIR(status.st_mode):
        raise failure(errno.EISDIR)
    if stat.S_ISLNK(status.st_mode):
        raise link_failure()
    if not stat.S_ISREG(status.st_mode):
        raise failure(errno.EINVAL, "Not an ordinary file, but a pipe, a socket or a device")
    return status


def link_failure() -> OSError:
    """Return the error for a path that is a symbolic link or goes through one."""
    return failure(errno.ELOOP, "Symbolic links are not followed: use the real path")


def open_file(folder: int, name: str) -> BinaryIO:
    """Open an ordinary file. It is checked before, since opening a device can act on it, and after."""
    require_file(look(folder, name))
    flags = os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY
    stream = open(name, "rb", opener=lambda _, base: os.open(name, base | flags, dir_fd=folder))  # noqa: SIM115
    try:
        require_file(os.fstat(stream.fileno()))
    except BaseException:
        stream.close()
        raise
    return stream


@contextmanager
def draft(folder: int, data: bytes, like: str | None = None) -> Iterator[tuple[str, os.stat_result]]:
    """Hold `data` durably under a temporary name, with the permissions of the file `like`."""
    name = TEMPORARY + os.urandom(12).hex()
    mode = 0o666 if like is None else 0o600
    try:
        with open(name, "xb", opener=lambda _, flags: os.open(name, flags, mode, dir_fd=folder)) as stream:
            if like is not None:
                with open_file(folder, like) as original:
                    _copy_permissions(original.fileno(), stream.fileno())
            stream.write(data)
            stream.flush()
            os.fsync(stream.fileno())
            status = os.fstat(stream.fileno())
        yield name, status
    finally:
        with suppress(FileNotFoundError):
            os.unlink(name, dir_fd=folder)


def _copy_permissions(source: int, target: int) -> None:
    status = os.fstat(source)
    mode = status.st_mode & 0o777
    with suppress(OSError):
        os.fchown(target, -1, status.st_gid)
        os.fchown(target, status.st_uid, -1)
    if os.fstat(target).st_gid != status.st_gid:
        # Another group must not gain what only the old one had.
        mode &= ~0o070 | (mode & 0o007) << 3
    if sys.platform == "linux":
        with suppress(OSError):
            os.removexattr(target, "system.posix_acl_access")
        with suppress(OSError):
            for attribute in os.listxattr(source):
                if attribute.startswith(("user.", "system.posix_acl")):
                    os.setxattr(target, attribute, os.getxattr(source, attribute))
    if stat.S_IMODE(os.fstat(target).st_mode) != mode:
        os.fchmod(target, mode)


def publish(folder: int, temporary: str, name: str, *, replace: bool) -> None:
    """Give a draft its name in one step. Without `replace`, raise FileExistsError if it is taken."""
    if replace:
        os.replace(temporary, name, src_dir_fd=folder, dst_dir_fd=folder)
    elif not _exclusive_rename()(folder, temporary, name):
        os.link(temporary, name, src_dir_fd=folder, dst_dir_fd=folder)
        os.unlink(temporary, dir_fd=folder)
    sync(folder)


@cache
def _exclusive_rename() -> Callable[[int, str, str], bool]:
    """Python has no such call. A link does the same, but gives the file two names for a moment."""
    import ctypes

    symbol, flag = ("renameatx_np", 4) if sys.platform == "darwin" else ("renameat2", 1)
    function = getattr(ctypes.CDLL(None, use_errno=True), symbol, None)

    def rename(folder: int, old: str, new: str) -> bool:
        if function is None:
            return False
        if function(folder, os.fsencode(old), folder, os.fsencode(new), flag) == 0:
            return True
        if (code := ctypes.get_errno()) in (errno.EINVAL, errno.ENOSYS, errno.ENOTSUP):
            return False
        raise failure(code)

    return rename


def sync(folder: int) -> None:
    """Make a folder's names durable, where its file system can."""
    try:
        os.fsync(folder)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):
            raise


def lock(folder: int) -> None:
    """Take a folder's advisory lock until its descriptor is closed. No label relies on it."""
    import fcntl

    deadline = time.monotonic() + _LOCK_SECONDS
    while True:
        try:
            return fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            if time.monotonic() > deadline:
                raise failure(errno.EBUSY, "Another program keeps the folder locked") from None
            time.sleep(0.005)
        except OSError:
            return None  # Some network file systems cannot lock a folder.
