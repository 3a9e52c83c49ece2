"""Whether moving or mirroring the images will help, judged by what it does to a network trained without."""

from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_map

from adlcert.certificate.mistakes import plain_losses
from adlcert.certificate.network import Network, full_precision
from adlcert.certificate.proofs.replay.images import augmented, image_draws
from adlcert.certificate.sample import BATCH, Sample

EXAMPLES = 2000
# Shares of the pilot's lead over guessing that a change may cost.
UNNOTICED = 0.01  # the changed images are like the real ones
SURVIVED = 0.15  # the change keeps nearly all labels
# Epochs after which a change repays itself, as multiples of the pilot's error: an easy task is learned by heart sooner.
REPAID = {"warp": 600, "shift": 60}


def augmentation(pilot: Network, held: Sample, epochs: float) -> dict[str, Any]:
    """New images like the real ones always help. Unlike ones help only a run that is long enough to overfit."""
    few = held.few(EXAMPLES)
    draws, unit = image_draws(0, len(few)), (few.guessing_error or 1) if few.task == "regression" else 1

    def mistakes(move: str, mirror: bool) -> Tensor:
        def scores(rows: Tensor) -> Tensor:
            return pilot.scores(tree_map(partial(augmented, move, mirror, None, draws[rows]), few.take(rows)))

        with full_precision():
            found = torch.cat(list(map(scores, torch.arange(len(few)).split(BATCH))))
        return plain_losses(found, few.labels, few.task).float() / unit

    plainly = mistakes("none", False)
    error, guess = float(plainly.mean()), few.guessing_error / unit
    if not (lead := guess - error) > 0.1 * guess:  # it has learned too little to tell
        return {"move": "none", "mirror": False}

    def lost(move: str, mirror: bool, standard_errors: int = 0) -> float:
        changes = mistakes(move, mirror) - plainly
        return float(changes.mean() - standard_errors * changes.norm() / len(few)) / lead

    moves = (move for move, factor in REPAID.items() if epochs >= factor * error and lost(move, False) < SURVIVED)
    move = next(moves, None) or ("shift" if lost("shift", False) < UNNOTICED else "none")
    # A weak pilot changes many answers for no reason, and mirroring gains too much to lose it by chance.
    return {"move": move, "mirror": lost("none", True, standard_errors=2) < UNNOTICED}
