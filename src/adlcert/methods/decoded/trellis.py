"""Choosing the path whose values suit a Gaussian best, a few stages at a time."""

import torch
from torch import Tensor

from adlcert.certificate.proofs.decoded.codebook import STATES, placement, states_along, table
from adlcert.certificate.proofs.decoded.message import STAGE_BITS

BRANCHES = 2**STAGE_BITS
MEMORY = 4  # stages that a state remembers
LOOKAHEAD = 16  # stages that are weighed but left open; without them the code needs about a fifth more bits


class Trellis:
    def __init__(self, coordinates: int, stages: int, device: torch.device) -> None:
        stage, offset, sign = (torch.from_numpy(array).to(device) for array in placement(coordinates, stages))
        self.stages = stages
        self._order = stage.argsort(stable=True)
        self._starts = [0, *stage.bincount(minlength=stages).cumsum(0).tolist()]
        self._stage, self._offset, self._sign = stage.int(), offset, sign
        self._table = torch.from_numpy(table()).float().to(device)
        self._spectra = torch.fft.rfft(torch.stack([self._table, self._table.square()]))

    def extend(self, path: list[int], count: int, mean: Tensor, log_deviation: Tensor) -> list[int]:
        """The next `count` steps of the path that is likeliest under the Gaussian, relative to the standard one."""
        return self.likeliest(path, count + LOOKAHEAD, mean, log_deviation, 1)[0][:count]

    def likeliest(self, path: list[int], count: int, mean: Tensor, log_deviation: Tensor, most: int) -> list[list[int]]:
        """Ways to go on for up to `count` steps, best first: the likeliest way into each of the best states."""
        best = torch.full((STATES,), -torch.inf, device=mean.device)
        best[states_along([0, *path[-MEMORY:]])[-1]] = 0
        earlier = []
        for stage in range(len(path), min(self.stages, len(path) + count)):
            # A state's predecessors differ in their oldest step, and its successors in their newest.
            earlier.append(best.view(BRANCHES, -1))
            best = (self._scores(stage, mean, log_deviation).view(-1, BRANCHES) + earlier[-1].amax(0)[:, None]).view(-1)
        states, steps = best.topk(min(most, BRANCHES ** len(earlier))).indices, []
        for before in reversed(earlier):
            steps.append(states % BRANCHES)
            states = states // BRANCHES
            states += before[:, states].argmax(0) * (STATES // BRANCHES)
        return torch.stack(steps[::-1], 1).tolist()

    def values(self, path: list[int], first: int) -> tuple[Tensor, Tensor]:
        """The coordinates of the path's stages from `first` on, and what they decode to."""
        members = self._order[self._starts[first] : self._starts[len(path)]]
        states = torch.tensor(states_along(path), device=members.device)[self._stage[members]]
        return members, self._sign[members] * self._table[(states + self._offset[members]) % STATES]

    def _scores(self, stage: int, mean: Tensor, log_deviation: Tensor) -> Tensor:
        """The log-likelihood ratio in every state at once: a circular correlation with the table and its square."""
        members = self._order[self._starts[stage] : self._starts[stage + 1]]
        precision = (-2 * log_deviation[members]).exp()
        terms = torch.stack([self._sign[members] * mean[members] * precision, (1 - precision) / 2])
        # Unlike index_add_, this accumulates in a fixed order on a GPU too.
        placed = terms.new_zeros(2, STATES)
        placed.T.index_put_((self._offset[members].long(),), terms.T, accumulate=True)
        linear, square = torch.fft.rfft(placed).conj() * self._spectra
        return torch.fft.irfft(linear + square)
