"""A results folder given as it is converts once; later runs read the copy."""

import shutil
from hashlib import sha256
from pathlib import Path

from filelock import FileLock

from petseg import __version__
from petseg.folders import cache_folder, workroom
from petseg.models.model import CARD_FILE, Model
from petseg.models.nnunet.results import Results


def converted(folder: Path) -> Model:
    stats = {path.relative_to(folder): path.stat() for path in Results.read(folder).files}
    # The change time moves even when a copy keeps the modification time.
    stamps = [(str(name), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for name, stat in stats.items()]
    place, state = _key(str(folder.resolve())), _key((__version__, stamps))
    if model := _whole(cache_folder() / "nnunet" / place / state):
        return model
    room = workroom("nnunet")
    with FileLock(room / f"{place}.lock"):
        if model := _whole(room / place / state):
            return model
        from petseg.models.nnunet.convert import convert

        shutil.rmtree(room / place, ignore_errors=True)  # what the folder held before
        return convert(folder, room / place / state)


def _key(value: object) -> str:
    return sha256(ascii(value).encode()).hexdigest()[:16]


def _whole(folder: Path) -> Model | None:
    """Cache cleaners delete single files."""
    try:
        model = Model.read(folder) if (folder / CARD_FILE).is_file() else None
    except (OSError, ValueError):
        return None
    return model if model and all(model.weights_path(fold).is_file() for fold in model.card.folds) else None
