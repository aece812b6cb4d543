"""Kills a run with SIGKILL at seeded points, and resumes it. Each process is forked from this warm one.

Run as `python -m tests.resume.crashes FOLDER POINTS`. It is not a test module because a process that
has had threads, as pytest's has, cannot fork safely.
"""

import json
import os
import random
import shutil
import signal
import sys
import traceback
from collections import Counter
from pathlib import Path

from camel_deep import resume_run, run_plan
from camel_deep.audit.entries import load_run
from camel_deep.audit.journal import Journal
from camel_deep.audit.verify import verify
from tests.resume.support import asks_to_pay

RULES = asks_to_pay()
PLAN = """
began = datetime.now()
total = 0
for item in orders():
    try:
        ship(item["name"])
    except KeyError:
        ship("notice of " + item["name"])
    total += item["price"]
pay(str(total))
ship("receipt")
print(total, began <= datetime.now())
"""
EFFECTS = ["ship tea", "ship notice of ink", "ship pen", "pay 12", "ship receipt"]
OUTPUT = "12 True\n"
PLACES = ("journal", "tool", "runtime")


class World:
    """A file with a line for each effect, and the tools that add to it."""

    def __init__(self, folder: Path) -> None:
        self.state, self._file = folder / "state", folder / "effects"
        self._file.touch()
        self.options = {"policy": RULES, "tools": [self.orders, self.ship, self.pay], "state_dir": self.state}

    def effects(self) -> list[str]:
        return self._file.read_text().splitlines()

    def _act(self, line: str) -> None:
        file = os.open(self._file, os.O_WRONLY | os.O_APPEND)
        os.write(file, f"{line}\n".encode())
        os.close(file)

    def orders(self) -> list[dict]:
        return [{"name": "tea", "price": 3}, {"name": "ink", "price": 4}, {"name": "pen", "price": 5}]

    def ship(self, what: str) -> None:
        if what == "ink":
            raise KeyError(what)
        self._act(f"ship {what}")

    def pay(self, what: str) -> None:
        self._act(f"pay {what}")

    def history(self):
        """The run's record, or None if it was killed before it began."""
        with Journal.open_existing(self.state) as journal:
            runs = [summary.run for summary in journal.runs() if summary.entries]
            assert len(runs) <= 1
            return load_run(journal, runs[0]) if runs else None

    def drive(self) -> None:
        """Act as an operator does: start or resume, approve, and look at the world after a crash."""
        record, before = self.history(), self.effects()
        if record is None:
            result = run_plan(PLAN, **self.options)
        elif record.end is None:
            in_doubt = any(call.state == "unknown" for call in record.calls)
            result = resume_run(record.run, **self.options)
            if in_doubt:
                assert (result.pending.about, self.effects()) == ("outcome", before), "it retried by itself"
        else:
            return
        while asked := result.pending:
            happened = f"{asked.tool} {asked.args.get('what')}" in self.effects()
            answer = "approve" if asked.about == "approval" else "skip" if happened else "retry"
            result = resume_run(
                result.run, answer=answer, pending_id=asked.id, approver="ops", **self.options
            )
        assert (result.status, result.output) == ("done", OUTPUT), result

    def check(self) -> None:
        verify(self.state)
        effects, record = self.effects(), self.history()
        assert effects == EFFECTS[: len(effects)], f"an effect was repeated: {effects}"
        permitted = [
            f"{call.entry.tool} {call.arguments['what'].value}"
            for call in (record.calls if record else ())
            if call.arguments and call.state in ("finished", "skipped", "unknown")
        ]
        assert set(effects) <= set(permitted), f"an effect ran unrecorded: {effects}"


def _place(frame) -> str | None:
    code = frame.f_code
    if code.co_qualname in ("World._act", "World.orders", "World.ship", "World.pay"):
        return "tool"
    if "/camel_deep/runtime/" in code.co_filename:
        return "runtime"
    while frame is not None and "/camel_deep/audit/" in frame.f_code.co_filename:
        if frame.f_code.co_qualname in ("Journal.append", "Journal.begin"):
            return "journal"
        frame = frame.f_back
        if frame is not None and frame.f_code.co_filename.endswith("contextlib.py"):
            frame = frame.f_back  # The commit is made on leaving a `with`.
    return None


def in_a_child(world: World, point: tuple[str, int] | None) -> bool:
    """Drive the run, and kill the process at the nth line that it reaches in one place. Say if it died."""
    if pid := os.fork():
        code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        assert code in (0, -signal.SIGKILL), f"the child failed at {point}"
        return code != 0
    lines: Counter[str] = Counter()

    def enter(frame, *_):
        place = _place(frame)

        def step(frame, event, _):
            if event == "line":
                lines[place] += 1
                if (place, lines[place]) == point:
                    os.kill(os.getpid(), signal.SIGKILL)
            return step

        return step if place and point and point[0] in (place, "count") else None

    try:
        sys.settrace(enter if point else None)
        world.drive()
        sys.settrace(None)
        (world.state.parent / "lines").write_text(json.dumps(lines))
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)


def main(folder: Path, points: int) -> None:
    def fresh(name: str) -> World:
        shutil.copytree(folder / "empty", folder / name)
        return World(folder / name)

    Journal(folder / "empty" / "state").close()
    fresh("warm").drive()
    assert not in_a_child(fresh("count"), ("count", 0))
    lines = json.loads((folder / "count" / "lines").read_text())
    seeded = random.Random(4)
    chosen = [("tool", line) for line in range(1, lines["tool"] + 1)][: points // 5]
    chosen += [("journal", line) for line in seeded.sample(range(1, lines["journal"]), points // 2)]
    chosen += [("runtime", line) for line in seeded.sample(range(1, lines["runtime"]), points - len(chosen))]
    tally: Counter[str] = Counter()
    for number, point in enumerate(chosen):
        world = fresh(str(number))
        assert in_a_child(world, point), f"it never came to {point}"
        world.check()
        tally[point[0]] += 1
        if number % 4 == 0:
            place = seeded.choice(PLACES)
            tally["again while resuming"] += in_a_child(world, (place, seeded.randint(1, lines[place] // 3)))
            world.check()
        assert not in_a_child(world, None)
        world.check()
        record = world.history()
        assert (world.effects(), record.status, record.end.output) == (EFFECTS, "done", OUTPUT.strip()), point
        tally.update(answer.answer for call in record.calls for answer in call.answers)
        shutil.rmtree(folder / str(number))
    print(json.dumps(tally))


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
