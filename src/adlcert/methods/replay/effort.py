"""How much work each effort may do. It is counted in operations, so that every machine chooses alike."""

from typing import NamedTuple


class Allowance(NamedTuple):
    operations: float  # for the pilot, the trials and the final run; one core does some 4e10 in a second
    least_steps: int  # a network too large for the operations still gets these
    thorough: bool = False


ALLOWANCES = {
    "quick": Allowance(1e12, 32),
    "normal": Allowance(6.5e12, 128),
    "thorough": Allowance(8e13, 512, thorough=True),
}
