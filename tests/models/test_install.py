"""The download and conversion, with the real hub client against a loopback hub that holds a tiny model."""

import hashlib
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import gguf
import pytest

from camel_deep.models import ModelError
from camel_deep.models.local.install import install
from tests.models import tiny
from tests.models.loopback import Response

RELEASE = tiny.release()


@pytest.fixture
def hub(server, monkeypatch):
    """The files that the hub serves. A test may change them."""
    served = tiny.files()

    def respond(request):
        *_, revision, name = request.path.split("/")
        if revision not in (RELEASE.revision, "main"):
            return Response({}, 404, {"X-Error-Code": "RevisionNotFound"})
        if name not in served:
            return Response({}, 403)
        tag = hashlib.sha256(served[name]).hexdigest()
        return Response(served[name], headers={"ETag": f'"{tag}"', "X-Repo-Commit": RELEASE.revision})

    server.responses = [respond]
    monkeypatch.setattr("huggingface_hub.constants.ENDPOINT", server.url)
    template = server.url + "/{repo_id}/resolve/{revision}/{filename}"
    monkeypatch.setattr("huggingface_hub.constants.HUGGINGFACE_CO_URL_TEMPLATE", template)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", False)
    return served


def fetched(server):
    return [
        request.path.rpartition("/")[2]
        for request in server.requests
        if request.method == "GET" and "/resolve/" in request.path
    ]


def test_downloads_once_at_the_revision_and_keeps_only_the_model(hub, server, tmp_path, capfd):
    lines = []
    path = install(RELEASE, tmp_path, lines.append)
    assert install(RELEASE, tmp_path, lines.append) == path
    assert fetched(server) == list(hub)
    assert all(RELEASE.revision in request.path for request in server.requests if "/resolve/" in request.path)
    assert {file.name for file in path.parent.iterdir() if file.suffix != ".lock"} == {path.name}
    assert len(gguf.GGUFReader(path).tensors) == len(tiny.weights())
    assert lines[0] == "Downloading Tiny (0.0 GB, once) [....................] 0%"
    assert "Downloading Tiny (0.0 GB, once) [####################] 100%" in lines
    assert lines[-1] == "Converting Tiny [####################] 100%"
    assert capfd.readouterr() == ("", "")


def test_a_file_with_another_digest_is_refused(hub, tmp_path):
    hub["model.safetensors"] = hub["model.safetensors"][:-1] + b"\x01"
    with pytest.raises(ModelError, match="does not have the expected SHA-256"):
        install(RELEASE, tmp_path, print)
    assert not [*tmp_path.rglob("*.gguf"), *tmp_path.rglob("*.safetensors")]


def test_a_mirror_without_the_revision_must_still_match_the_digests(hub, tmp_path):
    assert install(replace(RELEASE, revision="b" * 40), tmp_path, print).exists()
    hub["config.json"] = b"{}"
    with pytest.raises(ModelError, match="SHA-256"):
        install(replace(RELEASE, revision="c" * 40), tmp_path, print)


def test_a_failed_download_keeps_the_files_that_it_finished(hub, server, tmp_path):
    weights = hub.pop("model.safetensors")
    with pytest.raises(ModelError, match=r"model\.safetensors of tests/Tiny could not be downloaded"):
        install(RELEASE, tmp_path, print)
    hub["model.safetensors"] = weights
    assert install(RELEASE, tmp_path, print).exists()
    assert fetched(server) == list(hub)


def test_an_interrupted_conversion_leaves_no_model_and_is_redone(hub, server, tmp_path):
    def interrupt(line):
        if line.startswith("Converting Tiny [##########"):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        install(RELEASE, tmp_path / "a", interrupt)
    assert not RELEASE.path(tmp_path / "a").exists()
    (RELEASE.path(tmp_path / "a").with_suffix(".download") / "config.json").write_text("damaged")
    again = install(RELEASE, tmp_path / "a", print)
    assert fetched(server) == [*hub, "config.json"]
    assert again.read_bytes() == install(RELEASE, tmp_path / "b", print).read_bytes()


def test_a_second_installer_waits_for_the_first(hub, server, tmp_path):
    started, waiting = threading.Event(), threading.Event()

    def hold(line):
        started.set()
        assert waiting.wait(60)

    with ThreadPoolExecutor() as pool:
        first = pool.submit(install, RELEASE, tmp_path, hold)
        assert started.wait(60)
        second = install(
            RELEASE, tmp_path, lambda line: line.startswith("Waiting for another") and waiting.set()
        )
    assert first.result() == second
    assert fetched(server) == list(hub)


def test_disk_space_is_checked_first(hub, server, tmp_path):
    with pytest.raises(ModelError, match=r"needs .* GB is free.*CAMEL_DEEP_CACHE_DIR"):
        install(replace(RELEASE, converted_size=shutil.disk_usage(tmp_path).total), tmp_path, print)
    assert server.requests == []


def test_a_cache_that_cannot_be_written(hub, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(ModelError, match=r"could not be saved in .*CAMEL_DEEP_CACHE_DIR"):
        install(RELEASE, tmp_path / "file", print)
