"""Files in one folder of the host, and nowhere else."""

from __future__ import annotations

import errno
import os
import stat
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from pathlib import Path

from camel_deep.labels import CLEAN, Label, join, join_all
from camel_deep.paths import canonical_path
from camel_deep.state import DATABASE_VARIABLE, STATE_DIR_VARIABLE, default_state_dir
from camel_deep.text import printable
from camel_deep.tools.files import handles
from camel_deep.tools.files.backend import (
    MARKER,
    Backend,
    Entry,
    Kind,
    Opened,
    WorkspaceError,
    child,
    failure,
    names,
    native,
    split,
    virtual,
)
from camel_deep.tools.files.leases import LEASES, lease
from camel_deep.tools.files.marker import IN_DATABASE, Marker, read_marker, write_marker
from camel_deep.tools.files.store import LabelStore, Place, stamp_of

_NEWER = f"{MARKER} was written by a newer camel-deep: upgrade to use the labels here"


class DiskBackend(Backend):
    """Shows the folder `root` as `/`, and keeps the labels of its files in `state_dir`.

    Every path is walked one name at a time by descriptor, and no symbolic link is followed.
    Raises `WorkspaceError` if `root` is not a folder, or has its labels in another state directory.
    """

    def __init__(self, root: str | os.PathLike[str], state_dir: str | os.PathLike[str] | None = None) -> None:
        if not hasattr(os, "O_NOFOLLOW"):
            raise WorkspaceError("files on disk cannot be confined on this system: on Windows, use WSL")
        self.root = _real(root)
        self.state_dir = _real(default_state_dir() if state_dir is None else state_dir)
        self._store = LabelStore(self.state_dir)
        self._read_only: list[Path] = []
        self._above = [str(folder) for folder in reversed(self.root.parents)]
        try:
            self._check_workspace()
        except OSError as error:
            message = f"cannot use {self.root} as the workspace: {error.strerror}"
            raise WorkspaceError(printable(message)) from None

    def _check_workspace(self) -> None:
        if not self.root.is_dir():
            raise failure(errno.ENOTDIR, "there is no such folder. Create it, or name another")
        if "/" in self.locate(self.state_dir):
            raise failure(errno.EINVAL, "it is the state directory. Name another folder for one of them")
        for folder in [*self._above, str(self.root)]:
            marker = read_marker(folder)
            if marker is not None and marker.store != self._store.identity():
                raise failure(errno.EACCES, self._explain(marker, os.path.join(folder, MARKER)))
        self._store.identity()

    def _explain(self, marker: Marker, path: str) -> str:
        give_up = f"To give those labels up, so that files have only their path's label, delete {path}"
        if marker.is_newer:
            return _NEWER
        if not marker.store:
            return f"its label marker is damaged or unreadable. {give_up}"
        if marker.state_dir == IN_DATABASE:
            which = "another" if self._store.shared else "a"
            return (
                f"its labels are in {which} PostgreSQL database. Name it with {DATABASE_VARIABLE}. {give_up}"
            )
        if self._store.shared:
            return f"its labels are in the state directory {marker.state_dir}, not in the database. {give_up}"
        if marker.state_dir == str(self.state_dir):
            return f"its labels were in {self.state_dir} and are gone. Restore that folder. {give_up}"
        return (
            f"its labels are in the state directory {marker.state_dir}, not {self.state_dir}. "
            f"Name that one with --state-dir, state_dir= or {STATE_DIR_VARIABLE}. {give_up}"
        )

    def forget_labels(self, path: str) -> None:
        """Drop all that is stored about one file, once a person has reviewed it. No plan can do this."""
        folder, name = _split_file(canonical_path(path))
        with self._walk(folder) as chain:
            status = handles.look(chain[-1], name)
            self._store.forget(self._place(folder, chain), name, stamp_of(status) if status else None)

    def kind(self, path: str) -> Kind | None:
        if path == "/":
            return Kind.FOLDER
        folder, name = _split_file(path)
        try:
            with self._walk(folder) as chain:
                status = handles.look(chain[-1], name)
        except OSError as error:
            if error.errno in (errno.ENOENT, errno.ELOOP):
                return None
            raise
        if status is None:
            return None
        return _kind(stat.S_ISDIR(status.st_mode), stat.S_ISREG(status.st_mode))

    def entries(self, path: str) -> list[Entry]:
        if self.kind(path) is Kind.FILE:
            raise failure(errno.ENOTDIR)
        path = native(path)
        with self._walk(path) as chain:
            with os.scandir(chain[-1]) as listing:
                kinds = {
                    e.name: _kind(e.is_dir(follow_symlinks=False), e.is_file(follow_symlinks=False))
                    for e in listing
                }
            labels = self._store.namings(self._place(path, chain))
        return [Entry(virtual(name), kind, labels.get(name, CLEAN)) for name, kind in kinds.items()]

    @contextmanager
    def open(self, path: str) -> Iterator[Opened]:
        folder, name = _split_file(path)
        with self._walk(folder) as chain, handles.open_file(chain[-1], name) as stream:
            status = os.fstat(stream.fileno())
            if status.st_nlink > 1:
                raise failure(
                    errno.EPERM,
                    "The file has a hard link, and the policy may treat its other name differently: "
                    "replace it with a copy, or [[deny]] its folder so that grep passes it by",
                )
            # The file comes first and its label second: the reverse of a write.
            yield Opened(
                stream, self._store.look_up(self._place(folder, chain), name, stamp_of(status)).content
            )

    def write(self, path: str, data: bytes, *, label: Label, name: Label, overwrite: bool) -> None:
        folder, last = _split_file(path)
        with self.between_commands(path, join(label, name)), self._walk(folder, creating=name) as chain:
            at = chain[-1]
            old = handles.look(at, last)
            if old is not None:
                handles.require_file(old)
                if not overwrite:
                    raise failure(errno.EEXIST)
                _require_writable(at, last)
            with handles.draft(at, data, like=None if old is None else last) as (temporary, status):
                self._record(folder, chain, last, stamp_of(status), label, name)
                handles.publish(at, temporary, last, replace=overwrite)

    def tighten(self, path: str, label: Label) -> None:
        folder, name = _split_file(path)
        with self.between_commands(path, label), self._walk(folder) as chain:
            stamp = stamp_of(handles.require_file(handles.look(chain[-1], name)))
            before = self._store.look_up(self._place(folder, chain), name, stamp)
            self._record(folder, chain, name, stamp, join(before.content, label), CLEAN)

    def stored_label(self, path: str) -> Label:
        if self.kind(path) is Kind.FOLDER:
            with self._walk(native(path)) as chain:
                place = self._place(native(path), chain)
                return join(self._store.inside(place), self._store.around(place))
        with self._near(path) as (folder, chain, name, stamp):
            return self._store.look_up(self._place(folder, chain), name, stamp).content

    def folder_label(self, folder: str) -> Label:
        if self._store.identity() is None:
            return CLEAN
        with self._walk(self._nearest(native(folder))) as chain:
            return self._store.around(self._place(native(folder), chain))

    def expect(self, path: str, label: Label, if_changed: Label) -> None:
        with (
            self.between_commands(path, join(label, if_changed)),
            self._near(path) as (folder, chain, name, stamp),
        ):
            before = self._store.look_up(self._place(folder, chain), name, stamp)
            if stamp is None or self.kind(path) is Kind.FOLDER:
                return self._record(
                    folder, chain, name, None, join_all([before.ever, label, if_changed]), CLEAN
                )
            if before.content.covers(label) and before.ever.covers(join(label, if_changed)):
                return
            self._record(folder, chain, name, None, if_changed, CLEAN)
            self._record(folder, chain, name, stamp, join(before.content, label), CLEAN)

    def between_commands(self, path: str, label: Label) -> AbstractContextManager[object]:
        if CLEAN.covers(label) and not (self._store.shared or (self.state_dir / LEASES).exists()):
            return nullcontext()
        return lease(self.state_dir, "file", [child(str(self.root), native(path)[1:])])

    def stricter_than(self, label: Label) -> tuple[set[str], set[str]]:
        """Return the names and stamps of all files, anywhere, that may have a label beyond `label`."""
        return self._store.beyond(label)

    def name_labels(self, folder: str) -> dict[str, Label]:
        """Return the labels of a folder's names, by their spelling on the host. Fails in another store."""
        folder = native(folder)
        with self._walk(folder) as chain:
            return self._store.namings(self._place(folder, chain))

    def disk_holding(self, path: str) -> DiskBackend | None:
        return self

    @contextmanager
    def _near(self, path: str) -> Iterator[tuple[str, list[int], str, str | None]]:
        """Walk as far towards a file as there are folders. Give its stamp too, if it exists."""
        folder, name = _split_file(path)
        reached = self._nearest(folder)
        with self._walk(reached) as chain:
            status = handles.look(chain[-1], name) if reached == folder else None
            yield folder, chain, name, None if status is None else stamp_of(status)

    def _nearest(self, folder: str) -> str:
        while self.kind(virtual(folder)) is not Kind.FOLDER:
            folder = split(folder)[0]
        return folder

    def delete(self, path: str) -> None:
        # The row stays, in case the file comes back from a backup or from version control.
        folder, name = _split_file(path)
        # Removing a file also removes every mask on it, which would free its path for a running command.
        with self.between_commands(path, CLEAN), self._walk(folder) as chain:
            handles.require_file(handles.look(chain[-1], name))
            self._place(folder, chain)
            os.unlink(name, dir_fd=chain[-1])
            handles.sync(chain[-1])

    @contextmanager
    def locked(self, path: str) -> Iterator[None]:
        folder = split(native(path))[0]
        with ExitStack() as stack:
            with suppress(FileNotFoundError):
                handles.lock(stack.enter_context(self._walk(folder))[-1])
            stack.enter_context(self._store.editing(child(str(self.root), folder[1:])))
            yield

    def locate(self, host_path: Path) -> list[str]:
        # Folders are compared by identity, since the root may have other spellings or mount points.
        real, root = _real(host_path), self.root.stat()
        for folder in (real, *real.parents):
            with suppress(OSError):
                if os.path.samestat(folder.stat(), root):
                    return [virtual("/" + "/".join(real.relative_to(folder).parts))]
        return []

    def keeps_labels(self, path: str) -> bool:
        return True

    def roots(self) -> list[Path]:
        return [self.root]

    def state_dirs(self) -> list[Path]:
        return [self.state_dir]

    def keep_read_only(self, file: str | os.PathLike[str]) -> None:
        """Have later runs refuse to change a host file, as they do the policy."""
        self._read_only.append(Path(file).absolute())

    def read_only_files(self) -> list[Path]:
        return list(self._read_only)

    @contextmanager
    def _walk(self, path: str, creating: Label | None = None) -> Iterator[list[int]]:
        """Open each folder from the root to `path`. With `creating`, make and label missing ones."""
        chain: list[int] = []
        made: list[tuple[int, str]] = []
        try:
            chain.append(handles.open_folder(None, str(self.root)))
            reached = "/"
            for name in names(path):
                status = handles.look(chain[-1], name)
                if status is None:
                    if creating is None:
                        raise failure(errno.ENOENT)
                    # A host tool may be about to fill this same folder.
                    expected = self._store.around(self._place(child(reached, name), chain))
                    self._record(reached, chain, name, None, expected, creating)
                    with suppress(FileExistsError):
                        os.mkdir(name, dir_fd=chain[-1])
                        made.append((chain[-1], name))
                    handles.sync(chain[-1])
                    handles.look(chain[-1], name)
                elif stat.S_ISLNK(status.st_mode):
                    raise handles.link_failure()
                elif not stat.S_ISDIR(status.st_mode):
                    raise failure(errno.ENOENT if creating is None else errno.ENOTDIR)
                chain.append(handles.open_folder(chain[-1], name))
                reached = child(reached, name)
            yield chain
        except BaseException:
            for parent, name in reversed(made):
                with suppress(OSError):
                    os.rmdir(name, dir_fd=parent)
            raise
        finally:
            for descriptor in chain:
                os.close(descriptor)

    def _place(self, path: str, chain: list[int]) -> Place:
        """Find each marked workspace around a folder, and refuse if one belongs to another store.

        Markers are read afresh each time, since another process may have made one a moment ago.
        """
        host = child(str(self.root), path[1:])
        parts = names(host)
        within = []
        folders: list[str | int] = [*self._above, *chain]
        for depth, folder in enumerate(folders):
            marker = read_marker(folder)
            if marker is None:
                continue
            if marker.is_newer:
                raise failure(errno.EACCES, _NEWER)
            if marker.store != self._store.identity():
                raise failure(
                    errno.EACCES,
                    f"A {MARKER} file says that another state directory has the labels here: "
                    "use the state directory that it names, or delete it to give those labels up",
                )
            within.append((marker.workspace, "/" + "/".join(parts[depth:])))
        return Place(host, tuple(within))

    def _record(
        self, folder: str, chain: list[int], name: str, stamp: str | None, content: Label, naming: Label
    ) -> None:
        place = self._place(folder, chain)
        if CLEAN.covers(join(content, naming)) and CLEAN.covers(self._store.look_up(place, name, None).ever):
            return
        if read_marker(chain[0]) is None:
            kept_in = IN_DATABASE if self._store.shared else str(self.state_dir)
            write_marker(chain[0], self._store.create(), kept_in)
            place = self._place(folder, chain)
        self._store.record(place, name, stamp, content, naming)


def _real(path: str | os.PathLike[str]) -> Path:
    return Path(os.path.realpath(os.path.expanduser(path)))


def _kind(is_folder: bool, is_file: bool) -> Kind:
    return Kind.FOLDER if is_folder else Kind.FILE if is_file else Kind.OTHER


def _split_file(path: str) -> tuple[str, str]:
    if path == "/":
        raise failure(errno.EISDIR)
    return split(native(path))


def _require_writable(folder: int, name: str) -> None:
    # A rename needs leave to change only the folder, and would get past a read-only file.
    if not os.access(name, os.W_OK, dir_fd=folder):
        raise failure(errno.EACCES, "The file is read-only")
