"""What the user knows of a case that its files do not say, or say wrongly."""

from collections.abc import Iterable, Mapping
from datetime import datetime, time
from math import isnan
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from petseg.errors import InputError, faults_of
from petseg.io.tables import Row, column_key, read_table
from petseg.study import Body

_NUMBERS = ("weight_kg", "height_cm", "dose_mbq", "half_life_s")


def _moment(value: object) -> object:
    """Stricter than pydantic, which reads a bare number as seconds and a bare date as midnight."""
    if not isinstance(value, str):
        return value
    date, _, clock = value.replace("T", " ").rpartition(" ")
    try:
        of_day = datetime.strptime(clock, "%H:%M:%S" if clock.count(":") == 2 else "%H:%M").time()
        return datetime.combine(datetime.fromisoformat(date), of_day) if date else of_day
    except ValueError:
        raise ValueError("write it as 14:05, 14:05:30 or 2024-03-31 14:05") from None


_Moment = Annotated[datetime | time, BeforeValidator(_moment)]
_Sex = Annotated[Literal["M", "F", "O"], BeforeValidator(lambda value: str(value).upper())]


class Given(BaseModel):
    """Each value takes the place of the header's."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True)

    pet_series: str | None = None
    """A series' number, its UID, or part of its description."""
    ct_series: str | None = None
    weight_kg: Annotated[float, Field(ge=0.001, lt=1000)] | None = None
    height_cm: Annotated[float, Field(ge=20, le=280)] | None = None
    sex: _Sex | None = None
    dose_mbq: Annotated[float, Field(ge=0.001, lt=10_000)] | None = None
    half_life_s: Annotated[float, Field(ge=1)] | None = None
    injection_time: _Moment | None = None
    scan_time: _Moment | None = None
    """The moment that the PET's values are decay-corrected to."""

    @classmethod
    def of(cls, values: Mapping[str, object], place: str) -> Self:
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            raise InputError(
                f"{place} is not usable ({faults_of(error)}). The keys are {', '.join(cls.model_fields)}."
            ) from None

    @classmethod
    def from_pairs(cls, pairs: Iterable[str]) -> Self:
        """From texts such as "weight_kg=70"."""
        parts = (pair.partition("=") for pair in pairs)
        return cls.of({column_key(key): value.strip() for key, _, value in parts}, "--set")

    @property
    def values(self) -> dict[str, object]:
        return {key: value for key, value in self if value is not None}

    @property
    def personal_keys(self) -> list[str]:
        """The values that cannot hold for every case of a cohort."""
        return [key for key in self.values if key not in ("pet_series", "ct_series", "half_life_s")]

    def over(self, other: "Given") -> "Given":
        return other.model_copy(update=self.values)

    def over_body(self, body: Body) -> Body:
        return Body(self.weight_kg or body.weight_kg, self.height_cm or body.height_cm, self.sex or body.sex)


def read_given_table(path: Path) -> dict[str, Given]:
    """A CSV table with the column `case` and any of `Given`'s keys. Empty cells change nothing."""
    table: dict[str, Given] = {}
    for row in read_table(path, required=["case"]):
        if (case := row.cells["case"]) in table:
            raise InputError(f"{row.place} repeats the case {case!r}. Give each case one row.")
        table[case] = Given.of(_values_in(row), row.place)
    return table


def _values_in(row: Row) -> dict[str, object]:
    texts = {key: text for key, text in row.cells.items() if text and key not in ("case", *_NUMBERS)}
    numbers = {key: row.number(key) for key in _NUMBERS if key in row.cells}
    return {**texts, **{key: number for key, number in numbers.items() if not isnan(number)}}
