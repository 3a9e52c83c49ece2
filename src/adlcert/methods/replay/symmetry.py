"""Whether moving or mirroring the images will help, judged by what it does to a network trained without."""

from dataclasses import replace
from functools import partial
from typing import Any

from torch import Tensor
from torch.utils._pytree import tree_map

from adlcert.certificate.mistakes import plain_error
from adlcert.certificate.network import Inputs, Network
from adlcert.certificate.proofs.replay.images import augmented, image_draws
from adlcert.certificate.sample import Sample

EXAMPLES = 2000
# Shares of the pilot's lead over guessing that a change may cost.
UNNOTICED = 0.02  # the changed images are like the real ones
SURVIVED = 0.15  # the change keeps nearly all labels
# Epochs after which a change repays itself, as multiples of the pilot's error: an easy task is learned by heart sooner.
REPAID = {"warp": 600, "shift": 60}


def augmentation(pilot: Network, held: Sample, epochs: float) -> dict[str, Any]:
    """New images like the real ones always help. Unlike ones help only a run that is long enough to overfit."""
    few = held.few(EXAMPLES)
    error, draws = plain_error(pilot, few), image_draws(0, len(few))
    lead = few.guessing_error - error
    if lead <= 0.1 * few.guessing_error:  # it has learned too little to tell
        return {"move": "none", "mirror": False}

    def lost(move: str, mirror: bool) -> float:
        def take(rows: Tensor) -> Inputs:
            return tree_map(partial(augmented, move, mirror, None, draws[rows]), few.take(rows))

        return (plain_error(pilot, replace(few, take=take)) - error) / lead

    moves = (move for move, factor in REPAID.items() if epochs >= factor * error and lost(move, False) < SURVIVED)
    move = next(moves, None) or ("shift" if lost("shift", False) < UNNOTICED else "none")
    return {"move": move, "mirror": lost("none", True) < UNNOTICED}
