"""Labels that a host tool's write stored outlast a pause."""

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


def test_a_path_written_before_a_pause_keeps_its_label_without_a_backend(tmp_path):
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

    host = Host(tmp_path, [secret, save, load, pay, publish], asks_to_pay(PATHS))
    paused = host.run(
        'save("/notes/a", secret())\npay(1)\npublish(load("/notes/b"))\npublish(load("/notes/a"))'
    )
    assert (host.answer(paused).status, published) == ("denied", ["empty"])
