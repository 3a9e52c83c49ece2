"""Small networks inside a large one: a few units in each layer, and as few layers as will do."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache

import torch
from torch import nn

from adlcert.certificate.bits import Bits
from adlcert.certificate.network import Network, full_precision
from adlcert.certificate.proofs.decoded.decoder import described
from adlcert.certificate.proofs.decoded.message import UNCHANGED, Anchor, Description, Part, read, write
from adlcert.certificate.proofs.decoded.widths import blank, describable, narrowed, write_widths
from adlcert.certificate.state import NORMALISATIONS, State, buffers, owner, tensors
from adlcert.methods.decoded.layers import CONVOLUTIONS, LAYERS, Layer, layers_of, lively, savings, skip_idle
from adlcert.methods.decoded.narrowing import Narrow, Narrower
from adlcert.methods.decoded.plans import Plan, Planner, listed
from adlcert.methods.problem import Problem
from adlcert.methods.structure import Dense, flops_per_example

LEAST_WEIGHTS = 2**16  # a network with fewer is searched only as a whole
UNITS = (16, 12, 24, 8, 32, 48, 64, 96, 128)  # in the order in which to look for a first width that fits
DEPTHS = (0, 1, 2, 4, 8)  # how many of the layers or branches that could go are kept
MOST_WEIGHTS, MOST_FLOPS = 2**20, 1e7  # one with more, or with more for an example, is never searched as a whole
PROBES = 32  # examples


@dataclass(frozen=True)
class Entry:
    """A network to search, and the ways to start on it."""

    name: str
    problem: Problem
    plans: list[Plan]
    widened: Callable[[Bits], Bits] = lambda message: message  # the same message, for the whole network
    depth: int = 0


class Subnetworks:
    def __init__(self, problem: Problem, weights: State | None) -> None:
        self._problem, self._weights = problem, weights or problem.reference
        self._inputs = problem.sample.take(torch.arange(PROBES) * len(problem.sample) // PROBES)
        # A fitted scaler's deviations may be zero in the reference.
        self._probed = problem.reference | {name: self._weights[name] for name in buffers(problem.architecture.module)}
        self._layers = layers_of(problem.architecture.with_weights(self._probed), self._inputs)
        few = problem.sample.take(torch.arange(4) * len(problem.sample) // 4)
        self._narrow = cache(Narrower(problem.architecture, self._probed, self._layers, few).to)
        self.first_units, narrow = next((units, narrow) for units in UNITS if (narrow := self._narrow(units)))
        self._savings = savings(narrow.network, blank(self._probed, narrow.widths), self._layers, self._inputs)

    @classmethod
    def of(cls, problem: Problem, weights: State | None) -> "Subnetworks | None":
        """None for a small network, a pretrained one, or one whose code runs at no other width."""
        if is_large(problem):
            with suppress(Exception):  # the user's code runs here at shapes that it was not written for
                return cls(problem, weights)
        return None

    @property
    def whole_is_affordable(self) -> bool:
        network = self._problem.architecture.with_weights(self._problem.reference)
        return _size(network) <= MOST_WEIGHTS and flops_per_example(network, self._problem.sample) <= MOST_FLOPS

    def best(self, rank: Callable[[Entry], list[float]]) -> Entry:
        """Deepen, then widen or narrow, for as long as that lowers the rank."""
        first = self.at(self.first_units, 0)
        deep = _climb(first, (self.at(self.first_units, depth) for depth in DEPTHS[1:]), rank)
        best, depth = deep, deep.depth
        for way in sorted(UNITS), sorted(UNITS, reverse=True):
            if best is deep:
                further = filter(self._narrow, way[way.index(self.first_units) + 1 :])
                best = _climb(deep, (self.at(units, depth) for units in further), rank)
        return best

    def at(self, units: int, depth: int) -> Entry:
        narrow = self._narrow(units)
        assert narrow is not None
        problem, depth = self._problem, min(depth, sum(bool(saving.layers) for saving in self._savings))
        corner, start = narrowed(problem.reference, narrow.widths), blank(problem.reference, narrow.widths)
        saved = self._savings[depth:]
        fixed = {name: part for saving in saved for name, part in saving.parts().items()} | self._buffers(narrow, start)
        fixed = {name: part for name, part in fixed.items() if part.anchor != Anchor.ZERO or start[name].any()}
        reference = start | described(Description(fixed), corner) if fixed else start
        kept = [layer for layer in self._layers if all(layer not in saving.layers for saving in saved)]
        moving = self._moving(kept)
        kernels = [Dense(k.matrices[0], (*k.vectors, None)[0]) for k in kept if isinstance(k.module, CONVOLUTIONS)]

        def widened(message: Bits) -> Bits:
            found = read(message, reference)
            parts = {name: _times(part, narrow.gains.get(name, 0)) for name, part in (fixed | found.parts).items()}
            return write(Description(parts, found.path, narrow.widths), problem.reference)

        header = widened(UNCHANGED) if fixed else write_widths(narrow.widths, problem.reference)
        network = self._quick(narrow.network, reference, moving)
        small = replace(problem, architecture=network, reference=reference, extra_bits=problem.extra_bits + len(header))
        plans = Planner(small, reference).narrow(kernels[-1] if kernels[1:] else None)
        return Entry(f"widths {[width.units for width in narrow.widths]} depth {depth}", small, plans, widened, depth)

    def _moving(self, kept: list[Layer]) -> set[str]:
        """The kept layers, and parameters outside any layer. Normalisation's gains stay at 1."""
        module = self._problem.architecture.module
        names = {name for layer in kept for name in (*layer.matrices, *layer.vectors)}
        loose = (name for name, tensor in tensors(module).items() if isinstance(tensor, nn.Parameter))
        return names | {name for name in loose if not isinstance(owner(module, name)[0], LAYERS + NORMALISATIONS)}

    def _buffers(self, narrow: Narrow, start: State) -> dict[str, Part]:
        """A constant that was cut keeps its corner, and a fitted buffer that was not is listed."""
        module, reference, parts = narrow.network.module, self._problem.reference, {}
        own = tensors(module)
        for name in describable(reference):
            if not isinstance(own[name], nn.Parameter) and not isinstance(owner(module, name)[0], NORMALISATIONS):
                if start[name].shape != reference[name].shape and reference[name].any():
                    parts[name] = Part(Anchor.REFERENCE)
                elif start[name].shape == reference[name].shape and not self._weights[name].equal(reference[name]):
                    parts[name] = listed(self._weights[name])
        return parts

    def _quick(self, network: Network, reference: State, moving: set[str]) -> Network:
        """A copy in which only `moving` requires gradients, and which skips the layers that do nothing."""
        drawn = lively(network.module, reference)
        plain, quick = (network.with_weights(reference | {name: drawn[name] for name in moving}) for _ in range(2))
        for copy in plain, quick:
            for name, tensor in tensors(copy.module).items():
                tensor.requires_grad_(name in moving)
        skip_idle(quick, moving, self._inputs)
        others = self._problem.sample.take(torch.arange(3) % len(self._problem.sample))
        with suppress(Exception), full_precision():
            return quick if quick.scores(others).allclose(plain.scores(others), 1e-3, 1e-3) else plain
        return plain


def is_large(problem: Problem) -> bool:
    return _size(problem.architecture) >= LEAST_WEIGHTS and not problem.pretrained


def _climb(best: Entry, entries: Iterable[Entry], rank: Callable[[Entry], list[float]]) -> Entry:
    """The last of these before one that is no better."""
    for entry in entries:
        if entry.name != best.name:
            if rank(entry) >= rank(best):
                break
            best = entry
    return best


def _size(network: Network) -> int:
    return sum(tensor.numel() for tensor in network.module.parameters())


def _times(part: Part, gain: int) -> Part:
    spread = part.spread and replace(part.spread, scale=part.spread.scale + gain)
    return replace(part, gain=0 if part.anchor == Anchor.ZERO else part.gain + gain, spread=spread)
