"""Where petseg keeps what it ships and what it caches."""

import os
from pathlib import Path
from typing import Literal

from platformdirs import user_cache_path


def bundled_folder(name: Literal["weights", "training"]) -> Path:
    """The models or recipes that ship with petseg: at the top of a checkout, or inside the wheel."""
    package = Path(__file__).parent
    return (package.parents[1] if package.parent.name == "src" else package / "bundled") / name


def cache_folder() -> Path:
    """Holds only what can be made again. It may be missing or read-only."""
    return Path(os.environ.get("PETSEG_CACHE") or user_cache_path("petseg"))
