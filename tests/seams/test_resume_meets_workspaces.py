"""An approval is for the files that the run was working on."""

import pytest

from camel_deep import (
    CompositeBackend,
    DiskBackend,
    MemoryBackend,
    ResumeError,
    approve_queued,
    queued_calls,
    resume_run,
    run_plan,
)
from tests.runtime.support import ANY_DATA, Office, allow, policy


@pytest.fixture
def disks(tmp_path):
    for name in "ab":
        (tmp_path / name).mkdir()
        (tmp_path / name / "f").touch()
    return [DiskBackend(tmp_path / name, tmp_path / "state") for name in "ab"]


def left(disks):
    return [(disk.root / "f").exists() for disk in disks]


def test_a_run_is_resumed_only_on_its_own_folders(tmp_path, disks):
    own, other = disks
    setup = {"policy": policy(allow("delete_file", kind="ask")), "state_dir": tmp_path / "state"}
    paused = run_plan("delete_file('/f')", backend=CompositeBackend(own, {"/b": other}), **setup)
    setup |= {"answer": "approve", "pending_id": paused.pending.id, "approver": "ana"}
    for wrong in (other, CompositeBackend(other, {"/b": own}), MemoryBackend({"/f": ""}), None):
        with pytest.raises(ResumeError, match="other folders"):
            resume_run(paused.run, backend=wrong, **setup)
    same = CompositeBackend(DiskBackend(own.root, own.state_dir), {"/b": other})
    assert resume_run(paused.run, backend=same, **setup).status == "done"
    assert left(disks) == [False, True]


def test_a_queued_call_needs_its_own_folder_only_if_it_has_a_path(tmp_path, disks):
    office, state = Office(), tmp_path / "state"
    rules = policy(*(allow(tool, ANY_DATA, "defer = true", kind="ask") for tool in ("delete_file", "pay")))
    setup = {"policy": rules, "state_dir": state, "tools": office.tools}
    for disk in disks:
        run_plan("pay(1)\ndelete_file('/f')", backend=disk, **setup)
    payment, first, second = (call.id for call in queued_calls(state))
    with pytest.raises(ResumeError, match="other folders"):
        approve_queued(first, approver="ana", backend=disks[1], **setup)
    approve_queued(second, approver="ana", backend=disks[1], **setup)
    approve_queued(payment, approver="ana", **setup)
    assert (left(disks), office.paid) == ([True, False], [1])
