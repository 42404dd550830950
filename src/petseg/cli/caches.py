"""Keeping the libraries' own files out of the user's home."""

import os


def use_own_caches() -> None:
    """Call it before they are imported. From Python they stay the user's, with the user's settings."""
    from petseg.folders import workroom

    for variable, name in {"MPLCONFIGDIR": "matplotlib", "TORCHINDUCTOR_CACHE_DIR": "torch"}.items():
        os.environ.setdefault(variable, str(workroom(name)))
