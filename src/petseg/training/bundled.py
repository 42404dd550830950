"""The "phantom" recipe family, which makes the bundled model."""

from copy import deepcopy
from typing import TYPE_CHECKING

from pydantic import Field, PositiveInt

from petseg.models.card import Card, Channel, Millimetres
from petseg.models.model import Model
from petseg.networks.specs import Strict, Triple, UNetSpec
from petseg.training.recipe import Recipe, Run
from petseg.training.schedule import Schedule

if TYPE_CHECKING:
    from petseg.training.bundled_network import OrganAwareUNet

# Both give 0 for air, which is also what pads a window and what stands for a missing CT.
_CHANNELS = (
    Channel(source="pet", clip=(0, 100), log_knee=0.7, std=1.5),
    Channel(source="ct", clip=(-400, 500), mean=-400, std=500, optional=True),
)


class Stage(Strict):
    schedule: Schedule
    batches: tuple[tuple[PositiveInt, Triple], ...] = Field(min_length=1)
    """Pairs of batch size and window, which take turns."""
    steps_per_body: PositiveInt = 15
    fixed_statistics: bool = False


class PhantomRecipe(Recipe):
    """One trunk learns through `stages`; each member then goes on from it through `finish`."""

    voxel_mm: Millimetres
    network: UNetSpec
    window: Triple
    step: float = 0.5
    held_out: tuple[str, ...]
    """Tumours that no member sees."""
    stages: tuple[Stage, ...] = Field(min_length=1)
    finish: Stage
    members: PositiveInt = 2

    def card(self) -> Card:
        return Card(
            **self.model_dump(include={"name", "description", "trained_on", "licence", "window", "step"}),
            channels=_CHANNELS,
            voxel_order="LPS",
            spacing_mm=(self.voxel_mm,) * 3,
            network=self.network,
            thinnest_mm=16,
            least_peak_suv=1,
            mirror_axes=(0, 1, 2),
            folds=tuple(map(str, range(self.members))),
        )

    def train(self, run: Run) -> Model:
        import torch

        from petseg.networks.build import weights_of
        from petseg.training.bundled_network import OrganAwareUNet

        run.refuse_start_and_fold(self)
        torch.manual_seed(self.seed)
        torch.set_flush_denormal(True)
        trunk = OrganAwareUNet(self.card())
        for number, stage in enumerate(self.stages):
            self.fit_stage(trunk, stage, number, run)
        members = [deepcopy(trunk) for _ in range(self.members)]
        for number, member in enumerate(members, len(self.stages)):
            self.fit_stage(member, self.finish, number, run)
        # Half precision halves the download; the engine computes in single precision all the same.
        folds = (weights_of(member.unet.half()) for member in members)
        return Model.write(run.model_folder, self.card(), folds)

    def fit_stage(self, network: "OrganAwareUNet", stage: Stage, number: int, run: Run) -> None:
        from petseg.training.bundled_batches import Batches
        from petseg.training.bundled_data import Sources
        from petseg.training.bundled_network import phantom_loss
        from petseg.training.loop import fit

        batches = Batches(
            Sources(run.data, self.held_out), self.card(), (self.seed, number), stage.steps_per_body
        )
        network.fixed_statistics = stage.fixed_statistics
        fit(
            network,
            lambda step: batches.batch(step, *stage.batches[step % len(stage.batches)]),
            phantom_loss,
            stage.schedule,
            run.folder / f"stage_{number}",
            device=run.device,
            progress=run.progress,
        )
