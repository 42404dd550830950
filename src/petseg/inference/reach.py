"""How far, in logits, the whole ensemble may lie from one pass.

Their scale is each model's own, so the reach grows with two things seen in the scan.
"""

from collections.abc import Sequence

import numpy as np

from petseg.inference.probes import Probes

_LEAST_LOGITS = 5.0
_SHARE_OF_PLAIN = 0.55
_SPREADS_OF_DISPUTES = 3.0
_GROWTH_THAT_COUNTS = 1.1
_LEAST_DISPUTES = 10


def first_reach(medians: Sequence[float]) -> float:
    """From how deep ordinary tissue lies: `medians` are the leads of the cover's windows."""
    return max(_LEAST_LOGITS, -_SHARE_OF_PLAIN * float(np.median(medians)))


def widened(reach: float, disputed: Probes) -> float:
    """From how far passes differ on both sides of 0. It never shrinks, so that no doubt is forgotten."""
    variances = disputed.variance[disputed.lead**2 < disputed.variance]
    wanted = _SPREADS_OF_DISPUTES * float(variances.mean()) ** 0.5 if len(variances) >= _LEAST_DISPUTES else 0
    return wanted if wanted > _GROWTH_THAT_COUNTS * reach else reach
