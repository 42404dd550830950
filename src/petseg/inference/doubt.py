"""How closely the lead must be known at summits and on outlines, for the mask to be that of all passes."""

from math import inf, pi, sqrt

import numpy as np

from petseg.grid import Array
from petseg.inference.coverage import Coverage, Tally
from petseg.inference.planning import Demand
from petseg.inference.probes import Probes
from petseg.inference.survey import DISPUTED_SPREADS, SPREADS_A_REACH, Findings

_ERRORS_OF_A_LESION = (0.2, 0.4)
"""In logits. Keeping a speck that all passes would just drop does less harm than losing one; and a clear
lesion's volume should be right too, however little it adds to the scan's.
"""
_TURNED_SHARE, _WEIGHT_OF_DISPUTES, _LARGE_VOXELS = 0.025, 3, 15_000
_TURNED_A_DISPUTED_VOXEL = sqrt(2 / pi) / (2 * DISPUTED_SPREADS)
"""By an error of one spread: its mean size, over the width of the band that such voxels lie in."""
_LEFT_BY_A_ROUND, _LEAST_GAIN = 0.82, 0.003


def summits_demand(summits: Probes, coverage: Coverage, reach: float) -> Demand:
    """No lesion may come or go."""
    errors = Tally(coverage, summits.voxels).errors()
    spreads = _spreads(summits, errors, reach)
    logits = abs(summits.lead) / SPREADS_A_REACH
    logits = np.where(summits.lead > 0, logits.clip(*_ERRORS_OF_A_LESION), logits)
    is_open = errors * spreads > logits
    errors, bearable = errors[is_open], logits[is_open] / spreads[is_open]
    return Demand(summits.voxels[is_open], 1 / errors, np.maximum(bearable, _after_a_round(errors)))


def outlines_demand(findings: Findings, coverage: Coverage, reach: float) -> Demand:
    """Few voxels may change sides, against all that lie in lesions."""
    probes = findings.disputed
    size = findings.lesion_voxels if (findings.summits.lead >= 0).any() else 0
    errors = Tally(coverage, probes.voxels).errors()
    is_disputed = abs(probes.lead) < DISPUTED_SPREADS * _spreads(probes, errors, reach)
    probes, errors = probes.only(is_disputed), errors[is_disputed]
    weights = _TURNED_A_DISPUTED_VOXEL * probes.stands_for
    allowed = _allowed_to_turn(size, probes.stands_for.sum()) if size else inf
    if (weights * errors).sum() <= allowed:
        return Demand(probes.voxels[:0], weights[:0], errors[:0])
    slack = max(allowed, (weights * _after_a_round(errors)).sum())
    return Demand(probes.voxels, weights, np.zeros_like(errors), slack)


def _allowed_to_turn(size: int, disputed: int) -> float:
    """A mass that is large, or disputed throughout, errs as a whole, and so at times by far more."""
    return _TURNED_SHARE * size / (1 + _WEIGHT_OF_DISPUTES * disputed / size + min(size / _LARGE_VOXELS, 1))


def _spreads(probes: Probes, errors: Array, reach: float) -> Array:
    """Of one pass, in logits. A few can agree by chance, so it leans on the reach until there are many."""
    return np.sqrt(probes.variance + (reach / SPREADS_A_REACH) ** 2 * errors**1.5)


def _after_a_round(errors: Array) -> Array:
    """Leads move as passes come in, so what they call for is asked anew after a part of the way."""
    return _LEFT_BY_A_ROUND * errors - _LEAST_GAIN
