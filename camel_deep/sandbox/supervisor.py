"""The first process of a container. It is sent as source, and runs on the image's own Python.

It reads the command from its input, so that Docker never stores it. When that input closes, as it does
if camel-deep is killed, it ends, and the kernel ends every other process in the container.
"""

import _signal  # type: ignore[import-not-found]
import _thread
import ctypes
import os
import sys

_PR_SET_DUMPABLE = 4


def _feed(pipe: int, data: bytes, keep_open: bool) -> None:
    try:
        while data:
            data = data[os.write(pipe, data[:65_536]) :]
    except OSError:
        return
    if not keep_open:
        os.close(pipe)


def _end_with_input() -> None:
    os.read(0, 1)
    os._exit(137)


def _become(argv: list, pipe: int) -> None:  # type: ignore[type-arg]
    os.dup2(pipe, 0)
    for number in (_signal.SIGPIPE, _signal.SIGXFSZ):
        _signal.signal(number, _signal.SIG_DFL)
    try:
        os.execvp(argv[0], argv)
    except OSError as error:
        os.write(2, argv[0] + b": " + str(error.strerror).encode() + b"\n")
    os._exit(127)


def main() -> None:
    # The command has the same user. It cannot signal process 1 without a handler, and now cannot trace it.
    ctypes.CDLL(None).prctl(_PR_SET_DUMPABLE, 0, 0, 0, 0)
    _signal.signal(_signal.SIGINT, _signal.SIG_DFL)
    argv_size, input_size, keep_open = map(int, sys.stdin.buffer.readline().split())
    argv, data = sys.stdin.buffer.read(argv_size), sys.stdin.buffer.read(input_size)
    if (len(argv), len(data)) != (argv_size, input_size):
        os._exit(137)
    reading, writing = os.pipe()
    if (child := os.fork()) == 0:
        _become(argv.split(b"\0"), reading)
    os.close(reading)
    _thread.start_new_thread(_end_with_input, ())
    _thread.start_new_thread(_feed, (writing, data, bool(keep_open)))
    while True:
        ended, status = os.wait()
        if ended == child:
            os._exit(os.WEXITSTATUS(status) if os.WIFEXITED(status) else 128 + os.WTERMSIG(status))


if __name__ == "__main__":
    main()
