"""A model on disk: a folder with `card.json` and one safetensors file a fold."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from pydantic import ValidationError
from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from petseg.errors import InputError, faults_of
from petseg.grid import Array
from petseg.io.outputs import atomically, write_text
from petseg.models.card import Card

CARD_FILE = "card.json"
Weights = Mapping[str, Array]


@dataclass(frozen=True)
class Model:
    card: Card
    folder: Path

    @classmethod
    def read(cls, folder: Path) -> Self:
        path = folder / CARD_FILE
        try:
            return cls(Card.model_validate_json(path.read_text("utf-8-sig", errors="replace")), folder)
        except ValidationError as error:
            raise InputError(
                f"{path} is not a card that this petseg reads ({faults_of(error)}). "
                "Correct it, or update petseg if a newer release wrote it."
            ) from None

    @classmethod
    def write(cls, folder: Path, card: Card, folds: Iterable[Weights]) -> Self:
        """Make a new model folder. `folds` follows `card.folds`, and is read one at a time."""
        with atomically(folder) as draft:
            model = cls(card, draft)
            model.write_card()
            for fold, weights in zip(card.folds, folds, strict=True):
                model.weights_path(fold).write_bytes(save(dict(weights)))
        return cls(card, folder)

    def write_card(self) -> None:
        write_text(self.folder / CARD_FILE, self.card.model_dump_json(indent=2, exclude_none=True) + "\n")

    def weights_path(self, fold: str) -> Path:
        return self.folder / f"fold_{fold}.safetensors"

    def weights(self, fold: str) -> Weights:
        path = self.weights_path(fold)
        try:
            return load_file(path)
        except (SafetensorError, FileNotFoundError, TypeError) as error:
            raise InputError(f"{path} cannot be read ({error}). Copy or import the model again.") from None
