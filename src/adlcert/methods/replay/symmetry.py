"""Whether moving or mirroring the images will help, judged by what it does to a network trained without."""

from dataclasses import replace
from functools import partial

import torch
from torch import Tensor
from torch.utils._pytree import tree_map

from adlcert.certificate.mistakes import plain_error
from adlcert.certificate.network import Network
from adlcert.certificate.proofs.replay.batches import is_image, moved, usual_pixels
from adlcert.certificate.sample import Sample

EXAMPLES = 2000
UNNOTICED = 0.04  # of the pilot's lead over guessing: the changed images are like the real ones
SURVIVED = 0.35  # the change keeps most labels
EPOCHS_TO_OVERFIT = 60  # times the pilot's error: an easy task is learned by heart sooner


def augmentation(pilot: Network, held: Sample, epochs: float) -> dict[str, bool]:
    """New images like the real ones always help. Unlike ones help only a run long enough to overfit."""
    few = held.few(EXAMPLES)
    error = plain_error(pilot, few)
    lead = few.guessing_error - error
    if lead < 0.1 * few.guessing_error:  # it has learned too little to tell
        return {"shift": False, "mirror": False}

    def lost(shift: bool, mirror: bool) -> float:
        changed = replace(few, take=lambda rows: tree_map(partial(_changed, rows, shift, mirror), few.take(rows)))
        return (plain_error(pilot, changed) - error) / lead

    overfits = epochs >= EPOCHS_TO_OVERFIT * error
    return {
        "shift": lost(True, False) < (SURVIVED if overfits else UNNOTICED / 2),
        "mirror": lost(False, True) < UNNOTICED,
    }


def _changed(rows: Tensor, shift: bool, mirror: bool, values: Tensor) -> Tensor:
    if not is_image(values):
        return values
    most = usual_pixels(values) if shift else 0
    return moved(values, (rows % 3 - 1) * most, (rows // 3 % 3 - 1) * most, torch.full(rows.shape, mirror))
