"""How much work each effort may do. It is counted in operations, so that every machine chooses alike."""

from typing import NamedTuple


class Allowance(NamedTuple):
    operations: float  # for the pilot and the final run; one core does some 4e10 in a second
    with_trials: float  # other recipes are tried only while all the work stays below this
    least_steps: int  # a network too large for the operations still gets these
    thorough: bool = False


ALLOWANCES = {
    "quick": Allowance(2.5e12, 4e11, 32),
    "normal": Allowance(1.4e13, 5e12, 128),
    "thorough": Allowance(1.1e14, 1.1e14, 512, thorough=True),
}
