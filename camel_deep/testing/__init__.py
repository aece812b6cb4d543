"""Stand-ins for models, and an attacker, for testing a policy and its tools with no key and no download."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from camel_deep.testing.attacker import attack
    from camel_deep.testing.findings import AttackReport, Breach
    from camel_deep.testing.hostile import HostileModel
    from camel_deep.testing.scripted import ScriptedModel

__all__ = ["AttackReport", "Breach", "HostileModel", "ScriptedModel", "attack"]

# pytest imports this package in every project that has camel-deep installed, so names load on first use.
_HOMES = {
    "AttackReport": "findings",
    "Breach": "findings",
    "HostileModel": "hostile",
    "ScriptedModel": "scripted",
    "attack": "attacker",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        value = globals()[name] = getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
        return value

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
