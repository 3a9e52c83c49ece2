"""Quick floating-point guesses at a bound, to steer the search. Nothing here is proved or reported as a result."""

import math

from scipy.optimize import brentq
from scipy.special import rel_entr

# The bound's slopes alone price bits too low, since refitting during coding lowers the error but not the length.
PRICE_FACTOR = 1.75
DISAGREEMENT_WEIGHT = 0.37  # in the loss: disagreement enters a bound once, and the error about 1.7 times


def estimated_bound(error: float, bits: float, examples: float) -> float:
    """The largest p with kl(error, p) ≤ bits · ln 2 / examples."""

    def excess(p: float) -> float:
        return rel_entr(error, p) + rel_entr(1 - error, 1 - p) - max(bits, 1e-3) * math.log(2) / examples

    top = 1 - 1e-9
    return float(brentq(excess, error, top)) if error < top and excess(top) > 0 else 1.0


def price_of_a_nat(error: float, loss: float, bits: float, examples: float) -> float:
    """The summed loss that one nat of description is worth, from the slopes of the bound."""
    error = min(max(error, 0.5 / examples), 0.9)
    bound = min(estimated_bound(error, bits, examples), 0.999)
    log_odds_ratio = math.log(bound / (1 - bound) * (1 - error) / error)
    return PRICE_FACTOR * min(max(loss / error, 1.5), 3.5) / min(max(log_odds_ratio, 0.4), 2.5)
