"""The curves of a training: a file of rows, and a picture."""

from collections.abc import Mapping
from pathlib import Path

from petseg.io.outputs import atomically

Curves = list[dict[str, float]]
"""One row a validation: `step`, the scores, and the mean `loss`, `seconds` and `waiting_s` since the last."""

CURVES_FILE = "curves.json"
_NOT_PLOTTED = ("step", "seconds", "waiting_s")


def waiting_share(curves: Curves) -> float:
    """The share of the training time in which the network had no batch to learn from."""
    return sum(row.get("waiting_s", 0) for row in curves) / sum(row.get("seconds", 0) for row in curves)


def plot_curves(trainings: Mapping[str, Curves], path: Path) -> None:
    """A panel for the loss and for each score, with a line for each training."""
    from matplotlib.figure import Figure

    names = [name for name in next(iter(trainings.values()))[-1] if name not in _NOT_PLOTTED]
    figure = Figure((4 * len(names), 3.5), layout="constrained")
    for name, panel in zip(names, figure.subplots(1, len(names), squeeze=False)[0], strict=True):
        for label, curves in trainings.items():
            panel.plot(
                *zip(*((row["step"], row[name]) for row in curves if name in row), strict=True), label=label
            )
        panel.set(xlabel="step", title=name)
    figure.axes[0].legend()
    everything = [row for curves in trainings.values() for row in curves]
    figure.suptitle(f"Waiting for data took {waiting_share(everything):.1%} of the time", fontsize="medium")
    with atomically(path) as draft:
        figure.savefig(draft)
