"""The organisers' interactive loops, in which the truth stands in for a reader."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from petseg.errors import InputError
from petseg.interaction.planned_clicks import planned_clicks
from petseg.interaction.scribbles import Strategy, next_scribble
from petseg.study import Clicks
from petseg.volume import Volume

if TYPE_CHECKING:
    from petseg.interaction.session import Session

STEPS = {"IV": 11, "V": 6}


def simulate_clicks(
    session: "Session", truth: Volume, edition: str = "V", strategy: Strategy = "centerline"
) -> Iterator[Volume]:
    """The mask at every step of an edition, beginning with the one without clicks.

    IV adds a planned click of each kind at every step. V adds one scribble, drawn by `strategy` in the last
    mask's largest error, and leaves a case without tumour alone.
    """
    if edition not in STEPS:
        raise InputError(f"Edition {edition} has no clicks. Choose {' or '.join(STEPS)}.")
    lesions = truth.aligned_to(session.study.pet).array != 0
    plan = planned_clicks(session.study.pet.array, lesions) if edition == "IV" else Clicks()
    yield session.answer(Clicks())
    for step in range(1, STEPS[edition]):
        if edition == "IV":
            session.answer(Clicks(plan.tumor[:step], plan.background[:step]))
        elif lesions.any():
            scribble = next_scribble(session.mask.array != 0, lesions, strategy)
            session.click(scribble.tumor, scribble.background)
        yield session.mask
