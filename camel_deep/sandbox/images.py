"""Builds the images in sandbox-images/."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from camel_deep.sandbox.container import connect, explained
from camel_deep.sandbox.job import SandboxError

_INSTALLED = Path(__file__).with_name("dockerfiles")
_CHECKOUT = Path(__file__).parents[2] / "sandbox-images"


def tag_of(image: str) -> str:
    return f"camel-deep-sandbox:{image}"


def build(image: str, base: str | None = None, network: str | None = None) -> Iterator[str]:
    """Build one image, and yield what Docker says. Raises `SandboxError`."""
    folder = (_INSTALLED if _INSTALLED.is_dir() else _CHECKOUT) / image
    arguments = {} if base is None else {"BASE": base}
    with closing(connect()) as api, explained():
        steps = api.build(
            str(folder),
            tag_of(image),
            rm=True,
            forcerm=True,
            decode=True,
            buildargs=arguments,
            network_mode=network,
        )
        for step in steps:
            if "error" in step:
                help = "building needs the network; --base names a local image with Python 3 to start from"
                raise SandboxError(f"{tag_of(image)} was not built: {step['error']}\nhelp: {help}")
            yield from filter(str.strip, step.get("stream", "").splitlines())
