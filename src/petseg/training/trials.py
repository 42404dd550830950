"""What one window and step gave, as a row and in a plot."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import prod
from pathlib import Path

from petseg.io.outputs import atomically
from petseg.networks.specs import Triple

_PANELS = {"dsc": "DSC", "fpv_ml": "FPV (ml)", "fnv_ml": "FNV (ml)", "slowest_s": "slowest case (s)"}


@dataclass(frozen=True)
class Trial:
    window: Triple
    step: float
    means: Mapping[str, float]
    total_s: float
    slowest_s: float

    def row(self) -> dict[str, object]:
        setting = {"window": "x".join(map(str, self.window)), "step": self.step}
        return {**setting, **self.means, "total_s": self.total_s, "slowest_s": self.slowest_s}


def plot_trials(trials: Sequence[Trial], own_window: Triple, time_limit_s: float, path: Path) -> None:
    """Table 6 in the upper row, and table 7 in the lower."""
    from matplotlib.figure import Figure

    smallest_step = min(trial.step for trial in trials)
    sweeps = {
        "window": sorted((t for t in trials if t.step == smallest_step), key=lambda t: prod(t.window)),
        "step": sorted((t for t in trials if t.window == own_window), key=lambda t: t.step),
    }
    figure = Figure((14, 7), layout="constrained")
    for panels, (varied, sweep) in zip(figure.subplots(2, len(_PANELS)), sweeps.items(), strict=True):
        rows = [trial.row() for trial in sweep]
        for panel, (key, title) in zip(panels, _PANELS.items(), strict=True):
            panel.plot([str(row[varied]) for row in rows], [row[key] for row in rows], "o-")
            panel.set(xlabel=varied, title=title)
            panel.tick_params("x", labelrotation=45)
        if any(trial.slowest_s > time_limit_s for trial in sweep):
            panels[-1].axhline(time_limit_s, color="red", linestyle="--", label="limit")
            panels[-1].legend()
    with atomically(path) as draft:
        figure.savefig(draft)
