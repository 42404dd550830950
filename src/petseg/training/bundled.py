"""The "phantom" recipe family, which makes the bundled model."""

from copy import deepcopy
from functools import partial
from typing import TYPE_CHECKING

from pydantic import PositiveInt

from petseg.models.card import Card, Channel, Millimetres
from petseg.models.model import Model
from petseg.networks.specs import Triple, UNetSpec
from petseg.training.recipe import Recipe, Run
from petseg.training.schedule import Schedule

if TYPE_CHECKING:
    from petseg.training.bundled_network import OrganAwareUNet
    from petseg.training.bundled_views import Lots

# All give 0 for air, which is also what pads a window and what stands for a missing CT.
_CHANNELS = (
    Channel(source="pet", clip=(0, 100), log_knee=0.7, std=1.5),
    Channel(source="ct", clip=(-1000, 700), mean=-1000, std=1000, optional=True),
    Channel(source="ct", clip=(-130, 130), mean=-130, std=90, optional=True),  # fat, tumour and muscle
)


class PhantomRecipe(Recipe):
    """One network learns through `trunk`; each member then goes on from it through `finish`."""

    voxel_mm: Millimetres
    network: UNetSpec
    window: Triple
    step: float = 0.5
    held_out: tuple[str, ...]
    """Tumours that no member sees."""
    batch_size: PositiveInt
    steps_per_lot: PositiveInt
    """A lot is one new body with its scans, and a few crops. It takes a core about two seconds."""
    trunk: Schedule
    finish: Schedule
    """With batch norm's statistics fixed, since one large tumour would shift them for its whole batch."""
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
            aligned=True,
            mirror_axes=(0, 1, 2),
            folds=tuple(map(str, range(self.members))),
            kindred_folds=True,
        )

    def train(self, run: Run) -> Model:
        import torch

        from petseg.networks.build import weights_of
        from petseg.training.bundled_data import Sources
        from petseg.training.bundled_network import OrganAwareUNet
        from petseg.training.bundled_views import Lots

        run.refuse_start_and_fold(self)
        torch.manual_seed(self.seed)
        torch.set_flush_denormal(True)
        sources = Sources(run.data, self.held_out)
        lots = Lots(sources, sources.tumours(held_out=False), self.voxel_mm, self.window)
        trunk = OrganAwareUNet(self.card())
        self._fit(trunk, lots, 0, run)
        members = [deepcopy(trunk) for _ in range(self.members)]
        for number, member in enumerate(members, start=1):
            self._fit(member, lots, number, run)
        # Half precision halves the download; the engine computes in single precision all the same.
        folds = (weights_of(member.unet.half()) for member in members)
        return Model.write(run.model_folder, self.card(), folds)

    def _fit(self, network: "OrganAwareUNet", lots: "Lots", stage: int, run: Run) -> None:
        """Stage 0 is the trunk, and each later one a member."""
        from petseg.training.bundled_batches import cut
        from petseg.training.bundled_network import phantom_loss
        from petseg.training.loop import fit, training_device
        from petseg.training.pool import Pool

        sizes = self.batch_size, self.steps_per_lot
        pool = Pool(
            lots, partial(cut, card=self.card()), (self.seed, stage), *sizes, training_device(run.device)
        )
        network.fixed_statistics = stage > 0
        schedule, folder = self.finish if stage else self.trunk, run.folder / f"stage_{stage}"
        fit(
            network,
            pool,
            phantom_loss,
            schedule,
            folder,
            device=run.device,
            progress=run.progress,
            replay=True,
        )
