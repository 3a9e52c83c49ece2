"""The paper's experiments."""

from pathlib import Path

import numpy as np

from adlcert.errors import InputError
from adlcert.report.paper_result import Paper
from adlcert.theory import experiments
from adlcert.theory.rates import DEPTH_2_GAPS, rates
from adlcert.theory.specimens import specimens
from adlcert.theory.state import require_count

WIDTHS = [10**power for power in range(2, 9)]


def paper(out: str | Path | None = None, *, seed: int = 0) -> Paper:
    """Measure every compressor, the rate of Theorem 5.1 and the lower bound. With `out`, draw them in that folder."""
    require_count("The seed", seed, least=0)
    rng, folder = np.random.default_rng(seed), None if out is None else Path(out)
    try:
        if folder:
            folder.mkdir(parents=True, exist_ok=True)
        result = Paper(
            compressors=[experiments.trial(specimen, rng) for specimen in specimens()],
            rates=rates(WIDTHS),
            depth_2=rates(WIDTHS, DEPTH_2_GAPS),
            shattering=experiments.direct_shattering(rng),
            constructions=experiments.both_constructions(rng),
            overlaps=experiments.sampled_overlaps(rng),
            searched=experiments.searched_shattering(rng),
        )
        return result.drawn(folder) if folder else result
    except OSError as error:
        raise InputError(f"Cannot write the plots to {out}: {error.strerror}. Name another folder.") from error
