"""The file tools, and the backends that hold their files."""

from camel_deep.tools.files.backend import Backend, WorkspaceError
from camel_deep.tools.files.composite import CompositeBackend
from camel_deep.tools.files.disk import DiskBackend
from camel_deep.tools.files.memory import MemoryBackend
from camel_deep.tools.files.toolset import file_tools

__all__ = ["Backend", "CompositeBackend", "DiskBackend", "MemoryBackend", "WorkspaceError", "file_tools"]
