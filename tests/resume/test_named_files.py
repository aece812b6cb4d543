"""The labels of the files that host tools name, across a pause."""

import pytest

from camel_deep import DiskBackend, MemoryBackend
from tests.resume.support import Host, asks_to_pay

PATHS = """
[[source]]
paths = ["/notes/**"]
trusted = true
public = true

[[source]]
tools = ["pay"]
trusted = true
public = true

[tool.save]
paths = ["path"]

[tool.load]
paths = ["path"]
effect = "read"

[[deny]]
name = "nothing-private-out"
tools = ["publish"]
carrying = ["private"]
"""


@pytest.mark.parametrize("backend", [lambda: None, MemoryBackend])
def test_a_path_written_before_a_pause_keeps_its_label_in_a_new_process(tmp_path, backend):
    files, published = {}, []

    def secret() -> str:
        return "hunter2"

    def save(path: str, text: str) -> None:
        files[path] = text

    def load(path: str) -> str:
        return files.get(path, "empty")

    def pay(amount: int) -> None:
        pass

    def publish(text: str) -> None:
        published.append(text)

    host = Host(tmp_path, [secret, save, load, pay, publish], asks_to_pay(PATHS), backend=backend())
    paused = host.run(
        'save("/notes/a", secret())\npay(1)\npublish(load("/notes/b"))\npublish(load("/notes/a"))'
    )
    assert (host.answer(paused, backend=backend()).status, published) == ("denied", ["empty"])


@pytest.mark.parametrize("changed", [False, True])
def test_an_approval_does_not_cover_what_a_file_gains_while_it_waits(tmp_path, changed):
    sent = []

    def record() -> str:
        return "patient"

    def pay(path: str) -> None:
        sent.append(path)

    (tmp_path / "files").mkdir()
    (tmp_path / "files" / "a.txt").write_text("harmless")
    rules = asks_to_pay('[[source]]\ntools = ["record"]\nclasses = ["pii"]\n[tool.pay]\npaths = ["path"]')
    state = tmp_path / "state"
    host = Host(state, [record, pay], rules, backend=DiskBackend(tmp_path / "files", state))
    paused = host.run('pay("/a.txt")')
    if changed:
        assert host.run('write_file("/a.txt", record(), overwrite=True)').status == "done"
    result = host.answer(paused)
    assert (result.status, sent) == (("denied", []) if changed else ("done", ["/a.txt"]))
