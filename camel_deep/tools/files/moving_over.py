"""The backends under the names and arguments that adk-deepagents gives them."""

from __future__ import annotations

import os

from camel_deep.tools.files.disk import DiskBackend
from camel_deep.tools.files.memory import MemoryBackend


class StateBackend(MemoryBackend):
    """Files in memory. `state` is neither read nor written, since a client can change session state."""

    def __init__(self, state: object = None) -> None:
        super().__init__()


class FilesystemBackend(DiskBackend):
    """Files in a folder. No path leads out of it, whatever `virtual_mode` says."""

    def __init__(
        self,
        root_dir: str | os.PathLike[str] | None = None,
        *,
        virtual_mode: bool = True,
        state_dir: str | os.PathLike[str] | None = None,
    ) -> None:
        super().__init__("." if root_dir is None else root_dir, state_dir)
