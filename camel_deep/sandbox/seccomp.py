"""The system calls that bubblewrap's commands cannot make, as a classic BPF program.

Namespaces are the boundary. This narrows how much of the kernel a command can attack, and closes the
ways round its limits.
"""

from __future__ import annotations

import errno
import struct
from functools import cache

_ARCHITECTURES = {"x86_64": 0xC000003E, "aarch64": 0xC00000B7}
MACHINES = tuple(_ARCHITECTURES)

# Each has a number for x86_64 and one for aarch64.
_FORBIDDEN = {
    "ptrace": (101, 117),
    "syslog": (103, 116),
    "personality": (135, 92),
    "pivot_root": (155, 41),
    "chroot": (161, 51),
    "acct": (163, 89),
    "mount": (165, 40),
    "umount2": (166, 39),
    "swapon": (167, 224),
    "swapoff": (168, 225),
    "reboot": (169, 142),
    "init_module": (175, 105),
    "delete_module": (176, 106),
    "quotactl": (179, 60),
    "kexec_load": (246, 104),
    "add_key": (248, 217),
    "request_key": (249, 218),
    "keyctl": (250, 219),
    "unshare": (272, 97),
    "perf_event_open": (298, 241),
    "fanotify_init": (300, 262),
    "open_by_handle_at": (304, 265),
    "setns": (308, 268),
    "process_vm_readv": (310, 270),
    "process_vm_writev": (311, 271),
    "finit_module": (313, 273),
    "kexec_file_load": (320, 294),
    "bpf": (321, 280),
    "userfaultfd": (323, 282),
    "sched_setaffinity": (203, 122),  # It would undo the limit on processors.
}
# These hold memory that no process is charged for. Programs have a fallback for a kernel without them.
_ABSENT = {"shmget": (29, 194), "msgget": (68, 186), "semget": (64, 190), "memfd_create": (319, 279)}
_CLONE, _SOCKET, _IOCTL = (56, 220), (41, 198), (16, 29)

# From here up, every machine has the same numbers, and only these are let through: pidfd_send_signal,
# pidfd_open, close_range, openat2, faccessat2, epoll_pwait2, futex_waitv and fchmodat2. That leaves out
# io_uring, the new mount calls, clone3 (whose flags a filter cannot read), x32 and all that is newer.
_FIRST_SHARED = 424
_SHARED_ALLOWED = (424, 434, 436, 437, 439, 441, 449, 452)

_NEW_NAMESPACES = 0x7E020000
_SOCKET_FAMILIES = (1, 2, 10, 16)  # Unix, IPv4, IPv6, netlink. A network namespace does not hold vsock.
_TERMINAL_INJECTION = (0x5412, 0x541C)  # TIOCSTI, TIOCLINUX

_LOAD, _EQUAL, _AT_LEAST, _HAS_BITS, _RETURN = 0x20, 0x15, 0x35, 0x45, 0x06
_NUMBER, _ARCHITECTURE, _FIRST_ARGUMENT, _SECOND_ARGUMENT = 0, 4, 16, 24
_ALLOW, _KILL, _FAIL = 0x7FFF0000, 0x80000000, 0x00050000

_Code = list[tuple[int, int, int, int]]


@cache
def program(machine: str) -> bytes:
    """Return the filter for one of `MACHINES`."""
    column = MACHINES.index(machine)
    allow, forbid, absent = _end(_ALLOW), _end(_FAIL | errno.EPERM), _end(_FAIL | errno.ENOSYS)
    code = [*_load(_ARCHITECTURE), (_EQUAL, 1, 0, _ARCHITECTURES[machine]), *_end(_KILL), *_load(_NUMBER)]
    code += _when(_AT_LEAST, _FIRST_SHARED, _among(_SHARED_ALLOWED, allow) + absent)
    code += _among(tuple(numbers[column] for numbers in _FORBIDDEN.values()), forbid)
    code += _among(tuple(numbers[column] for numbers in _ABSENT.values()), absent)
    by_argument = {
        _CLONE: _load(_FIRST_ARGUMENT) + _when(_HAS_BITS, _NEW_NAMESPACES, forbid) + allow,
        _SOCKET: _load(_FIRST_ARGUMENT) + _among(_SOCKET_FAMILIES, allow) + forbid,
        _IOCTL: _load(_SECOND_ARGUMENT) + _among(_TERMINAL_INJECTION, forbid) + allow,
    }
    for numbers, check in by_argument.items():
        code += _when(_EQUAL, numbers[column], check)
    return b"".join(struct.pack("<HBBI", *instruction) for instruction in code + allow)


def _load(offset: int) -> _Code:
    return [(_LOAD, 0, 0, offset)]


def _end(action: int) -> _Code:
    return [(_RETURN, 0, 0, action)]


def _when(test: int, value: int, then: _Code) -> _Code:
    return [(test, 0, len(then), value), *then]


def _among(values: tuple[int, ...], then: _Code) -> _Code:
    return [instruction for value in values for instruction in _when(_EQUAL, value, then)]
