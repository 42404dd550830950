"""Where the editions of autoPET differ in scoring."""

from enum import StrEnum

from petseg.errors import InputError

_EQUATION_1 = {"dsc": 0.5, "fpv_ml": 0.25, "fnv_ml": 0.25}


class Edition(StrEnum):
    I = "I"  # noqa: E741
    II = "II"
    III = "III"
    IV = "IV"
    V = "V"

    @classmethod
    def _missing_(cls, value: object) -> "Edition":
        raise InputError(f"autoPET has no edition {value!r}. Choose from {', '.join(cls)}.")

    @property
    def tumour_free_fnv_ml(self) -> float:
        """NaN leaves the case out of the mean."""
        return 0.0 if self is Edition.II else float("nan")

    @property
    def rank_weights(self) -> dict[str, float]:
        """What each metric's rank counts for. The first metric also breaks ties."""
        if self is Edition.V:
            return {"dsc_auc": 0.5, "lesion_f1_auc": 0.5}
        if self is Edition.IV:
            return {name + part: weight / 2 for name, weight in _EQUATION_1.items() for part in ("", "_auc")}
        return dict(_EQUATION_1)
