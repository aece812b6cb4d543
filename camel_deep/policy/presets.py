"""The commented policies that ship with the package."""

from __future__ import annotations

from pathlib import Path

from camel_deep.policy.errors import PolicyError, did_you_mean, quoted

PRESETS = ("read-only", "workspace", "regulated")


def preset_path(name: str) -> Path:
    """Return the file of a preset. Raises PolicyError for an unknown name."""
    if name not in PRESETS:
        help = f"{did_you_mean(name, PRESETS)}the presets are {', '.join(PRESETS)}"
        raise PolicyError(f"there is no preset {quoted(name)}", help)
    package = Path(__file__).resolve().parent.parent
    in_wheel = package / "presets"
    return (in_wheel if in_wheel.is_dir() else package.parent / "policies") / f"{name}.toml"


def preset_text(name: str) -> str:
    """Return the text of a preset, comments included."""
    return preset_path(name).read_text(encoding="utf-8")
