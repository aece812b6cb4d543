"""Readies the workspace for one command, and takes it back afterwards."""

from __future__ import annotations

import os
import stat
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress

from camel_deep.labels import Label
from camel_deep.policy.sandbox import Mount
from camel_deep.sandbox.job import Bind, SandboxError, User, is_root
from camel_deep.tools.files import DiskBackend
from camel_deep.tools.files.backend import TEMPORARY, below, child, native, parents, virtual
from camel_deep.tools.files.leases import lease
from camel_deep.tools.mounts.placeholder import is_placeholder, placeholder
from camel_deep.tools.mounts.restrictions import Restrictions
from camel_deep.tools.mounts.view import View
from camel_deep.tools.mounts.walk import MOST_DEPTH, SET_ID, listing, opened, reached, take_plain

STAND_IN = User(65_417, 65_417)
"""Who runs a command in place of root. Distributions keep this number free."""
SET_ASIDE = f"{TEMPORARY}denied-"


def command_user(disk: DiskBackend | None) -> User:
    """Return who a command runs as: the caller, or for root the workspace's owner, and never root."""
    if not is_root():
        return User(os.geteuid(), os.getegid())
    if disk is None or (owner := disk.root.stat()).st_uid in (0, STAND_IN.uid):
        return STAND_IN
    return User(owner.st_uid, owner.st_gid or STAND_IN.gid)


class Handover:
    def __init__(self, disk: DiskBackend, mounts: tuple[Mount, ...], restrictions: Restrictions) -> None:
        self.user = command_user(disk)
        self.binds: tuple[Bind, ...] = ()
        self.set_aside: list[str] = []
        """The restricted paths that the command made."""
        self.check_turn: Callable[[], None] = lambda: None
        """Raises OSError once others may no longer be waiting for the command."""
        self._disk, self._mounts, self._restrictions = disk, mounts, restrictions
        self._root = str(disk.root)
        self._lends = self.user == STAND_IN
        self._lent_read_only = False

    @contextmanager
    def held(self, known: Label, check_cancelled: Callable[[], None]) -> Iterator[Label]:
        """Give what stored labels add to `known`. No run can add one until the block ends."""
        changes = self._lends or any(mount.writable for mount in self._mounts)
        held = [child(self._root, native(mount.path)[1:]) for mount in self._mounts]
        with ExitStack() as stack:
            paths = [self._root] if self._lends else held
            self.check_turn = stack.enter_context(
                lease(self._disk.state_dir, "changing" if changes else "reading", paths, check_cancelled)
            )
            self._make_places(stack)
            lend = self._lend if self._lends else None
            self._view = View(self._disk, self._mounts, self._restrictions, known, lend)
            stack.callback(self._take_back, stack.enter_context(opened(None, self._root)))
            self._lend_way_in(stack)
            self._view.scan()
            self.binds = self._view.binds()
            yield self._view.label

    def _is_writable(self, path: str) -> bool:
        around = [mount for mount in self._mounts if below(path, mount.path)]
        return bool(around) and around[-1].writable

    def _make_places(self, stack: ExitStack) -> None:
        if any(map(self._is_writable, self._restrictions.links())):
            raise SandboxError(
                "the policy or the state directory is reached through a symbolic link in an rw mount, "
                "which a command could redirect\nhelp: name it by its real path"
            )
        fixed = self._restrictions.fixed()
        for path in sorted({*(mount.path for mount in self._mounts), *fixed}):
            if any(path != other and below(path, other) for other in fixed):
                continue
            try:
                self._make_place(path, stack)
            except OSError as error:
                raise SandboxError(
                    f"{path} cannot be mounted or kept from the command: {error.strerror}\n"
                    "help: it must be reached through plain folders, with no symbolic link"
                ) from None

    def _make_place(self, path: str, stack: ExitStack) -> None:
        mount = next((mount for mount in self._mounts if mount.path == path), None)
        is_exposed = path != "/" and self._is_writable(path.rpartition("/")[0] or "/")
        if mount is None and not is_exposed:
            return
        stays = mount is not None and mount.writable and not self._restrictions.of(path)
        for step in (*filter(self._is_writable, parents(path)), path):
            with reached(self._root, native(step)) as (folder, name, status):
                if status is None and not (is_exposed or stays):
                    raise SandboxError(
                        f"the mount {path} does not exist\nhelp: create it, or remove the mount"
                    )
                if step == path and is_exposed and not stays and (status is None or is_placeholder(status)):
                    stack.enter_context(placeholder(self._root, native(path)))
                    if status is None and is_root() and not self._lends:
                        os.chown(name, *self.user, dir_fd=folder, follow_symlinks=False)
                elif status is None:
                    os.mkdir(name, dir_fd=folder)
                    if is_root() and not self._lends:
                        os.chown(name, *self.user, dir_fd=folder, follow_symlinks=False)
                    if not stays:
                        stack.callback(self._remove_if_empty, step)
                elif stat.S_ISLNK(status.st_mode):
                    raise OSError(0, "it is a symbolic link, or lies under one")
                elif step != path and mount is None and not stat.S_ISDIR(status.st_mode):
                    if not self._restrictions.of(step):
                        raise OSError(0, "it lies under a file, which a command could replace with a folder")
                    return

    def _remove_if_empty(self, path: str) -> None:
        with suppress(OSError), reached(self._root, native(path)) as (folder, name, _):
            os.rmdir(name, dir_fd=folder)

    def _lend(self, folder: int, entries: dict[str, os.stat_result], writable: bool) -> None:
        """Root's files belong to the stand-in user while it needs them. Root itself loses nothing by that."""
        uid = STAND_IN.uid
        for name, status in entries.items():
            if status.st_uid == 0 and (writable or not _is_open_to_all(status.st_mode)):
                os.chown(name, uid, -1, dir_fd=folder, follow_symlinks=False)
            elif status.st_uid != uid:
                continue
            if not writable:
                self._lent_read_only = True

    def _lend_way_in(self, stack: ExitStack) -> None:
        above = {folder for mount in self._mounts for folder in ("/", *parents(mount.path))}
        for path in sorted(above) if self._lends else ():
            with reached(self._root, native(path)) as (folder, name, status):
                if status and status.st_uid in (0, STAND_IN.uid) and not status.st_mode & stat.S_IXOTH:
                    descriptor = stack.enter_context(opened(folder, name))
                    stack.callback(os.chown, descriptor, 0, -1)
                    os.chown(descriptor, STAND_IN.uid, -1)

    def _take_back(self, root: int) -> None:
        self._bound = {bind.path: bind.mode for bind in self.binds}
        self._lent_read_only |= self._lends and not self.binds  # The scan failed part of the way.
        self._to_writable = {f for m in self._mounts if m.writable for f in ("/", *parents(native(m.path)))}
        # A command may have locked any folder that it could change, so no walk starts below one.
        if self._bound.get("/") == "rw" and _is_locked(status := os.fstat(root)):
            os.chmod(root, stat.S_IMODE(status.st_mode) | stat.S_IRWXU)
        for path, writable in self._mounts:
            if any(other != path and below(path, other) for other, _ in self._mounts):
                continue
            if writable or self._lent_read_only or native(path) in self._to_writable:
                with suppress(FileNotFoundError), reached(self._root, native(path)) as (folder, name, found):
                    if found is not None:
                        self._tidy(folder, name, native(path), found, False)

    def _tidy(self, folder: int, name: str, path: str, status: os.stat_result, was_open: bool) -> None:
        """`was_open` says whether the command could make names in `folder`."""
        bound = self._bound.get(path)
        is_open = was_open if bound is None else bound == "rw"
        is_folder = stat.S_ISDIR(status.st_mode)
        is_lent = self._lends and status.st_uid == STAND_IN.uid
        if (is_lent or is_open) and status.st_mode & SET_ID and stat.S_ISREG(status.st_mode):
            with suppress(PermissionError):
                os.chmod(name, status.st_mode & 0o777, dir_fd=folder)  # Before it is root's.
        self._give_back(folder, {name: status})
        if bound == "hidden" and not is_lent:  # What is masked was lent only by a run that crashed.
            return
        is_too_deep = is_folder and path.count("/") > MOST_DEPTH
        made = was_open and bound is None and (is_too_deep or self._is_restricted(path, status))
        matters = is_open or is_lent or self._lent_read_only or path in self._to_writable
        if is_folder and not is_too_deep and matters:
            with _unlocked(folder, name, status, is_open) as inner:
                if inner is not None:
                    self._tidy_entries(inner, path, is_open and not made)
        if made:
            os.rename(name, SET_ASIDE + os.urandom(8).hex(), src_dir_fd=folder, dst_dir_fd=folder)
            self.set_aside.append(virtual(path))

    def _tidy_entries(self, folder: int, path: str, was_open: bool) -> None:
        start, entries = path.rstrip("/") + "/", listing(folder)
        if not was_open or self._restrictions.spares(path, entries):
            self._give_back(folder, take_plain(entries))
        for name, status in entries.items():
            with suppress(FileNotFoundError):
                self._tidy(folder, name, start + name, status, was_open)

    def _give_back(self, folder: int, entries: dict[str, os.stat_result]) -> None:
        uid, gid = STAND_IN
        for name, status in entries.items() if self._lends else ():
            if status.st_uid == uid:
                try:
                    os.chown(name, 0, 0 if status.st_gid == gid else -1, dir_fd=folder, follow_symlinks=False)
                except FileNotFoundError:
                    continue

    def _is_restricted(self, path: str, status: os.stat_result) -> bool:
        if not self._restrictions.of(path if path.isascii() else virtual(path)):
            return False
        return self._view.kept_links.get(path) != (status.st_ino, status.st_ctime_ns)


def _is_open_to_all(mode: int) -> bool:
    return bool(mode & stat.S_IROTH and (mode & stat.S_IXOTH or not mode & stat.S_IXUSR))


def _is_locked(folder: os.stat_result) -> bool:
    return not is_root() and folder.st_uid == os.geteuid() and bool(~folder.st_mode & stat.S_IRWXU)


@contextmanager
def _unlocked(folder: int, name: str, status: os.stat_result, was_open: bool) -> Iterator[int | None]:
    """Open a folder, even if a command took its owner's permissions away to hide what it made there."""
    with ExitStack() as stack:
        if was_open and _is_locked(status):
            os.chmod(name, stat.S_IMODE(status.st_mode) | stat.S_IRWXU, dir_fd=folder)
            stack.callback(os.chmod, name, stat.S_IMODE(status.st_mode), dir_fd=folder)
        try:
            inner = stack.enter_context(opened(folder, name))
        except (PermissionError, FileNotFoundError):
            inner = None
        yield inner
