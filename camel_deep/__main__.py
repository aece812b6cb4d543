"""Lets `python -m camel_deep` stand for `camel-deep`."""

from camel_deep.cli import main

raise SystemExit(main())
