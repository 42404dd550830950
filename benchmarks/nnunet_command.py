"""nnU-Net's own predictor as a command, on one case.

It runs in one process, which for one case is quicker and smaller than nnU-Net's pool of workers.
With `--windows N` it computes only N windows, and prints the seconds that the rest would have taken.
"""

import argparse
from statistics import median
from time import perf_counter

import torch
from nnunetv2.inference.predict_from_raw_data import nnUNetPredictor


class SamplingPredictor(nnUNetPredictor):
    def sample(self, windows):
        self.windows, self.seconds, self.skipped = windows, [], 0

    def _internal_maybe_mirror_and_predict(self, window):
        if len(self.seconds) == self.windows:
            self.skipped += 1
            return self.last.clone()
        started = perf_counter()
        self.last = super()._internal_maybe_mirror_and_predict(window)
        self.seconds.append(perf_counter() - started)
        return self.last.clone() if len(self.seconds) == self.windows else self.last


parser = argparse.ArgumentParser()
for name in ("model", "ct", "pet", "output"):
    parser.add_argument(name)
parser.add_argument("--folds", default="0")
parser.add_argument("--mirror", action=argparse.BooleanOptionalAction, default=True)
parser.add_argument("--device", default="cpu")
parser.add_argument("--windows", type=int)
arguments = parser.parse_args()

predictor = SamplingPredictor(
    use_mirroring=arguments.mirror, device=torch.device(arguments.device), allow_tqdm=False
)
predictor.sample(arguments.windows)
predictor.initialize_from_trained_model_folder(arguments.model, arguments.folds.split(","))
predictor.predict_from_files_sequential([[arguments.ct, arguments.pet]], [arguments.output])
print(predictor.skipped * median(predictor.seconds))
