"""Which files make the default model, and where it is kept."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

FORMAT = 1
"""Part of the converted file's name. Raise it when the conversion changes."""


class HubFile(NamedTuple):
    name: str
    size: int
    sha256: str


@dataclass(frozen=True)
class Release:
    repository: str
    revision: str
    files: tuple[HubFile, ...]
    converted_size: int
    """An upper bound, for the check of disk space."""

    @property
    def title(self) -> str:
        return self.repository.rpartition("/")[2]

    @property
    def download_size(self) -> int:
        return sum(file.size for file in self.files)

    def path(self, cache: Path) -> Path:
        return cache / "models" / f"{self.title}-{self.revision[:12]}-q4_0-v{FORMAT}.gguf"


SMOLLM3 = Release(
    repository="HuggingFaceTB/SmolLM3-3B",
    revision="fcdab600285a1a9288ed2b08a38e2499bb9cca79",
    files=(
        HubFile("config.json", 1_915, "c72b1031274ff4626e434d0019e88e95a767460135db9ee492eb80652b786af1"),
        HubFile(
            "tokenizer.json", 17_208_819, "7b6a500b662a34eb3f0374db856ba4ad7de4c81040571d78dc0d357238930005"
        ),
        HubFile(
            "model-00001-of-00002.safetensors",
            4_966_315_264,
            "e5eed4113a925264c33e3cdf76cd9f547c06a207ef2270914a7274a2bf685ffd",
        ),
        HubFile(
            "model-00002-of-00002.safetensors",
            1_183_919_744,
            "6c3ad90646457295723e4da5ee8afac47006e20407b122df5174693dd8d68a43",
        ),
    ),
    converted_size=1_900_000_000,
)
