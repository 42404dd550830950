"""From many figures to few: areas over the steps of a case, and means over the cases."""

import json
import math
from collections.abc import Mapping, Sequence
from statistics import fmean

import numpy as np

Metrics = Mapping[str, float]


def over_steps(steps: Sequence[Metrics]) -> dict[str, float]:
    """The last step's metrics, and as `<metric>_auc` each one's trapezoid area over steps 1 apart."""
    areas = {f"{name}_auc": float(np.trapezoid([step[name] for step in steps])) for name in steps[0]}
    return {**steps[-1], **areas}


def means(cases: Sequence[Metrics]) -> dict[str, float]:
    """Each metric's mean over the cases in which it is defined."""
    defined = {name: [case[name] for case in cases if not math.isnan(case[name])] for name in cases[0]}
    return {name: fmean(values) if values else math.nan for name, values in defined.items()}


def strict_json(result: object) -> str:
    """JSON that any parser reads: what is undefined becomes null."""
    return json.dumps(json.loads(json.dumps(result), parse_constant=lambda _: None), indent=2)
