"""`camel-deep sandbox build`."""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING

from camel_deep.cli.exits import Exit, UsageError
from camel_deep.cli.options import Commands, add_command, add_group

if TYPE_CHECKING:
    from camel_deep.cli.report import Report

_IMAGES = ("minimal", "data")
"""Each is built on the one before."""


def add_commands(commands: Commands) -> None:
    actions = add_group(commands, "sandbox", "build the Docker images in which commands run")
    add = add_command(
        actions, "build", "build the images camel-deep-sandbox:minimal and :data", _build
    ).add_argument
    add("image", nargs="?", metavar="IMAGE", choices=_IMAGES, help="stop after this one: %(choices)s")
    add("--base", metavar="IMAGE", help="start from this image, which needs Python 3")
    add("--network", metavar="MODE", help="Docker's network mode while building, such as host or none")


def _build(options: argparse.Namespace, report: Report) -> Exit:
    from camel_deep.sandbox.images import build, tag_of
    from camel_deep.sandbox.job import SandboxError

    if "" in (options.base, options.network):
        raise UsageError("--base or --network is empty.\nhelp: give it a value, or leave it out")
    images = _IMAGES[: _IMAGES.index(options.image) + 1] if options.image else _IMAGES
    try:
        for image in images:
            report.screen.say("Building", tag_of(image))
            for line in build(image, options.base if image == _IMAGES[0] else None, options.network):
                report.screen.block(line)
            report.screen.say("Built", tag_of(image), "bold green")
    except SandboxError as error:
        return report.stopped(str(error), Exit.FAILED)
    return Exit.DONE
