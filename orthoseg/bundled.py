"""Where the bundled models and presets lie."""

from pathlib import Path
from typing import Literal


def bundled_folder(name: Literal["models", "pipelines"]) -> Path:
    """The data folder: inside the package when installed, beside it in a checkout."""
    package = Path(__file__).parent
    return package / name if (package / name).is_dir() else package.parent / name


def bundled_models() -> list[str]:
    """Their names. Each has a card, even one that has no weights."""
    return sorted(card.parent.name for card in bundled_folder("models").glob("*/card.md"))
