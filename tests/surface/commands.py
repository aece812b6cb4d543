"""The parser of every command, by its name."""

import argparse

from camel_deep.cli.arguments import build_parser


def _walk(name, parser):
    yield name, parser
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for word, inner in action.choices.items():
                yield from _walk(f"{name} {word}", inner)


PARSERS = dict(sorted(_walk("camel-deep", build_parser())))
