"""The ladder: measured errors, then every bound that is known, on one scale."""

import math
from collections.abc import Callable, Iterator, Sequence

from adlcert.norms.curve import Bound
from adlcert.report.bounds_result import Bounds
from adlcert.report.claims import ClaimInWords
from adlcert.report.document import Bullets, Heading, Paragraph, figure_up, percent_up
from adlcert.report.page import Bar, Chart, PageBlock, Tone

HEADING = Heading("Measured errors and bounds, on one scale")
FRESH = "if the test set is fresh"
PERCENT_TICKS = ("0%", "25%", "50%", "75%", "100%")


def claim_ladder(result: ClaimInWords, norms: Bounds | str) -> list[PageBlock]:
    """`norms` holds the bounds on the original weights, or says why there are none."""
    if result.claim.metrics:
        return []
    errors = {name: error for name, (error, _) in reversed(result.errors().items())}
    if not isinstance(norms, str):
        errors = {"Training error, original": norms.training_error} | errors
    bars, hold_outs = [_measured(name, error) for name, error in errors.items()], result.hold_outs[::-1]
    bars += [_measured(f"Test error, {held.network}", held.error) for held in hold_outs]
    bars += [_proved(f"Hold-out bound, {held.network}", held.bound, "bound", FRESH) for held in hold_outs]
    covered = "other model" if result.is_carried and result.claim.proof.pin else result.claim.covers
    bars.append(_proved(f"This certificate, {covered}", result.claim.bound, "claim", ""))
    if isinstance(norms, str):
        return [HEADING, *_charts(bars, result.setting.guessing_error, []), Paragraph(norms)]
    blocks: list[PageBlock] = [HEADING, *_charts(bars, result.setting.guessing_error, norms.bounds)]
    if reasons := norms.reasons():
        blocks += [Paragraph("These do not apply here; `adlcert bounds` has more options."), Bullets(reasons)]
    if further := [text for text in norms.assumptions if text not in result.claim.assumptions]:
        blocks.append(Paragraph(f"The bounds from norms assume more. {' '.join(further)}"))
    return blocks


def bounds_ladder(result: Bounds) -> list[PageBlock]:
    measured = [_measured("Training error", result.training_error)]
    return [HEADING, *_charts(measured, result.guessing_error, result.bounds)]


def logarithmic(rungs: Sequence[tuple[str, float, Tone]], caption: str, written: Callable[[float], str]) -> Chart:
    """Values from 1 up, on an axis of whole powers of ten."""
    step = max(1, math.ceil(math.log10(max(value for _, value, _ in rungs)) / 4))
    bars = [Bar(label, written(value), math.log10(value) / (4 * step), tone) for label, value, tone in rungs]
    return Chart(bars, caption, ["1", *(f"1e{tick * step}" for tick in range(1, 5))])


def tone_of(bound: Bound) -> Tone:
    return "paper" if bound.name.startswith("daniely_granot") else "bound"


def _charts(bars: list[Bar], guessing_error: float, bounds: Sequence[Bound]) -> Iterator[Chart]:
    rungs = [(bound.title, bound.value, tone_of(bound)) for bound in bounds if bound.value is not None]
    rungs.sort(key=lambda rung: rung[1])
    yield Chart(
        [
            *bars,
            *(_proved(title, value, tone, "for the original weights") for title, value, tone in rungs if value < 1),
            _measured("Guessing the commonest class", guessing_error),
        ],
        "Grey bars are measured on examples. Coloured ones are upper bounds on the true error. Each holds at its "
        "confidence on its own; the least of several holds at a lower one.",
        PERCENT_TICKS,
    )
    if vacuous := [rung for rung in rungs if rung[1] >= 1]:
        yield logarithmic(
            vacuous,
            "Bounds from the size and norms of the original weights, on a log scale where 1 is 100%. All of these are "
            "true, and too large to say anything. Daniely-Granot is the paper on which adlcert builds.",
            figure_up,
        )


def _measured(label: str, error: float) -> Bar:
    return Bar(label, f"{error:.2%}", error, "measured")


def _proved(label: str, bound: float, tone: Tone, note: str) -> Bar:
    return Bar(label, f"≤ {percent_up(bound)}", bound, tone, note)
