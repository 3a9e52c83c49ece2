"""How a bound would move with more examples. These are forecasts, and prove nothing."""

from adlcert.certificate.claim import proved_bound
from adlcert.certificate.file import Claim, Unlabeled
from adlcert.report.bounds_result import Bounds
from adlcert.report.document import Heading, percent_up
from adlcert.report.ladder import logarithmic, tone_of
from adlcert.report.page import Bar, Chart, PageBlock, Tone

HEADING = Heading("With more examples: a forecast")
FACTORS = (2, 4, 10, 100)
MOST_EXAMPLES = 10**8  # beyond this a tail bound takes seconds


def claim_forecast(claim: Claim) -> list[PageBlock]:
    largest = max(claim.examples, claim.unlabeled.examples if claim.unlabeled else 0)
    bounds = {factor: _scaled_bound(claim, factor) for factor in FACTORS if factor * largest <= MOST_EXAMPLES}
    if not bounds:
        return []
    top = max(claim.bound, *bounds.values())
    bars = [
        Bar(f"{claim.examples:,} examples", f"≤ {percent_up(claim.bound)}", claim.bound / top, "claim", "certified")
    ]
    for factor, bound in bounds.items():
        label = f"{factor * claim.examples:,} examples ({factor}×)"
        bars.append(Bar(label, f"≈ {percent_up(bound)}", bound / top, "estimate"))
    caption = (
        "Light bars are a forecast, not a guarantee: the bound that a message of this length would prove if its "
        "rate of mistakes stayed the same on a larger sample. That rate usually rises a little, and a new search "
        "usually wins some of it back with a longer message."
    )
    if claim.unlabeled:
        caption += " The unlabeled inputs grow by the same factor, at the same rate of disagreement."
    return [HEADING, Chart(bars, caption)]


def bounds_forecast(result: Bounds) -> list[PageBlock]:
    needed = [(bound.title, bound.examples_needed, tone_of(bound)) for bound in result.bounds if bound.examples_needed]
    if not needed:
        return []
    now: tuple[str, float, Tone] = ("This sample", result.examples, "measured")
    caption = (
        "The number of examples at which each bound would beat guessing, on a log scale. This is a forecast, not a "
        "guarantee: it supposes that the norms and the margins stay as they are."
    )
    return [HEADING, logarithmic([now, *sorted(needed, key=lambda rung: rung[1])], caption, digits=6)]


def _scaled_bound(claim: Claim, factor: int) -> float:
    fresh = claim.unlabeled
    fresh = fresh and Unlabeled(examples=factor * fresh.examples, disagreements=factor * fresh.disagreements)
    return float(
        proved_bound(factor * claim.mistakes, factor * claim.examples, claim.bits, claim.delta, claim.terms, fresh)
    )
