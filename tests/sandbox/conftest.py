"""Docker is reached only at TEST_DOCKER_HOST, which `.ci/docker` sets to a daemon that it starts."""

import json
import os
import shutil
from pathlib import Path

import pytest

from tests.components import missing
from tests.sandbox.support import Box


@pytest.fixture(autouse=True)
def no_other_docker(monkeypatch, tmp_path, isolated_environment):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/no-docker.sock")


@pytest.fixture
def docker_base(monkeypatch, no_other_docker):
    if not os.environ.get("TEST_DOCKER_HOST"):
        missing('there is no Docker daemon for the tests: run `eval "$(.ci/docker)"`')
    monkeypatch.setenv("DOCKER_HOST", os.environ["TEST_DOCKER_HOST"])
    return os.environ["TEST_DOCKER_BASE"]


@pytest.fixture
def bare(tmp_path):
    """A workspace for tests in which no sandbox starts."""
    (tmp_path / "workspace" / "src").mkdir(parents=True)
    return Box(tmp_path / "workspace", tmp_path / "state")


@pytest.fixture
def bubblewrap(bare):
    if not shutil.which("bwrap"):
        missing("there is no bwrap on PATH: install it, as with `apt-get install bubblewrap`")
    bare.keys = {"backend": "bubblewrap"}
    return bare


@pytest.fixture
def docker(bare, docker_base):
    bare.keys = {"backend": "docker", "image": docker_base}
    return bare


@pytest.fixture
def heimdall(bubblewrap, tmp_path):
    """TEST_HEIMDALL_COMMAND and TEST_HEIMDALL_FOLDERS, as JSON lists, name a real server instead."""
    folder = tmp_path / "stand-in"
    folder.mkdir()
    script = shutil.copy(Path(__file__).with_name("heimdall_stand_in.py"), folder)
    bubblewrap.keys = {
        "backend": "heimdall",
        "heimdall_command": json.loads(os.environ.get("TEST_HEIMDALL_COMMAND", "[]")) or ["python3", script],
        "host_folders": [str(folder), *json.loads(os.environ.get("TEST_HEIMDALL_FOLDERS", "[]"))],
    }
    return bubblewrap


@pytest.fixture(params=["docker", "bubblewrap", "heimdall"])
def box(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def linux_box(box):
    """For probes that need real processes, which Heimdall's own shell and Python do not have."""
    if box.keys["backend"] == "heimdall" and os.environ.get("TEST_HEIMDALL_COMMAND"):
        pytest.skip("the real Heimdall cannot start a process")
    return box
