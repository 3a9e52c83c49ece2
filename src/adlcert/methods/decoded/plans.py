"""Ways to start a search: which tensors move, around what, and from where.

A message gives each tensor as a fixed `anchor` plus a `spread` of coded values; docs/format.md defines both.
"""

import math
from bisect import bisect_left
from dataclasses import dataclass, replace
from typing import Literal

import torch
from torch import Tensor, nn

from adlcert.certificate.proofs.decoded.decoder import anchor_matrix
from adlcert.certificate.proofs.decoded.message import MOST_EXPONENT, Anchor, Part, Spread, as_matrix
from adlcert.certificate.proofs.decoded.widths import describable
from adlcert.certificate.proofs.replay.loss import centre_and_scale
from adlcert.certificate.reference import builtin_reference
from adlcert.certificate.state import State, owner, tensors
from adlcert.methods.problem import Effort, Problem
from adlcert.methods.structure import Dense, first_layer, structure_of

Moving = Literal["all", "head"]
RAISED_BIAS = 24  # in quarter octaves, so 64: it keeps a shortcut's scores where a ReLU is linear
FAR = 4  # a regression's last bias gets an anchor from this many times the labels' spread
RUNGS = 2**28  # on each side of zero, which puts them about as close as float32's numbers
USUAL_INPUTS = (1 / 16, 4)  # the root mean squares for which a first layer can start at its usual size


@dataclass(frozen=True)
class Plan:
    name: str
    parts: dict[str, Part]
    start: State  # the first guess at each tensor that has a spread
    learned_gains: frozenset[str] = frozenset()  # the tensors whose anchor gets a learned multiplier
    posterior: State | None = None  # the means and log-deviations of an earlier fit, in place of `start`
    hardness: Tensor | None = None  # of each example, in that fit
    header_is_final: bool = False


def plan_groups(problem: Problem, weights: State | None, moving: Moving, effort: Effort) -> list[list[Plan]]:
    """Each group yields one message, from the plan that does best in a short trial."""
    planner = Planner(problem, weights or problem.reference)
    if moving == "head" and planner.closing_layers:
        return [[planner.head()], [planner.head_and_vectors()]] if effort == "thorough" else [[planner.head()]]
    plans = [plan for plan in planner.whole() if any(part.spread for part in plan.parts.values())]
    return [plans] if plans else []


class Planner:
    def __init__(self, problem: Problem, weights: State) -> None:
        architecture, reference = problem.architecture, problem.reference
        self._architecture, self._reference = architecture, reference
        self._inputs = problem.sample.take(torch.arange(min(2, len(problem.sample))))
        self._grids, self.closing_layers = structure_of(architecture.with_weights(reference), self._inputs)
        self._tensors = tensors(architecture.module)
        self._initial = builtin_reference(architecture.module)
        self._gains: dict[str, int] = {}  # of anchors, in quarter octaves
        self._divisors: dict[str, Part] = {}  # anchors for the tensors that must not be zero
        self._trained = fold_statistics(architecture.module, weights, reference)
        self._changed = [name for name in describable(reference) if not self._trained[name].equal(reference[name])]
        self._sample, self._is_plain = problem.sample, problem.is_plain
        self._level: State = {}  # a regression's last bias, at which it predicts the labels' median
        self._unit = 1.0  # the change of that bias that spans the labels
        if self._sample.task == "regression" and self.closing_layers:
            self._calibrate_output(self.closing_layers[-1])

    def whole(self) -> list[Plan]:
        """Every plan in which all the trained tensors move."""
        self._calibrate()
        plans = [self._from_trained()] if self._changed else []
        if not plans or not any(tensor.any() for tensor in self._reference.values() if tensor.ndim > 1):
            plans.append(self._fresh())
        if self._is_one_new_layer(plans[0]):
            parts = {name: self._moving(name, Anchor.ZERO) for name in plans[0].parts}
            return [self._levelled(Plan("no anchors", parts, plans[0].start))]
        plans += self._shortcut(plans[0]) or [self._unanchored(plans[0])]
        plans = list(map(self._levelled, plans))
        return [plan for index, plan in enumerate(plans) if plan.parts not in [other.parts for other in plans[:index]]]

    def narrow(self, last_kernel: Dense | None) -> list[Plan]:
        """For a network cut out of a larger one, whose trained weights are of no use to it.

        If the closing layers read one number from each channel of `last_kernel`, that can compute the scores.
        """
        self._calibrate()
        fresh, closing = self._fresh(), self.closing_layers
        if (
            last_kernel
            and closing
            and self._tensors[closing[0].weight].shape[1] == len(self._tensors[last_kernel.weight])
        ):
            closing.insert(0, last_kernel)
        return list(map(self._levelled, [self._unanchored(fresh), *self._shortcut(fresh)]))

    def _calibrate(self) -> None:
        """Make the first guesses give scores that are finite, and of a size at which the loss has a gradient."""
        ones = self._ones_for_divisors()
        self._divisors = {name: listed(one) if one.ndim > 1 else Part(Anchor.IDENTITY) for name, one in ones.items()}
        fitted = {name: self._trained[name] for name in ones if name in self._changed}
        network = self._architecture.with_weights(self._reference | ones | fitted)
        name, size = first_layer(network, next(self._sample.few(32).batches())[0]) or ("", 1)
        if 0 < size < math.inf and not USUAL_INPUTS[0] < size < USUAL_INPUTS[1]:
            self._gains[name] = _exponent(2 ** (self._gains.get(name, 0) / 4) / size)

    def _calibrate_output(self, last: Dense) -> None:
        """By trial, since the code may go on to scale the last layer's output, or to bend it."""
        centre, scale = centre_and_scale(self._sample.labels)
        self._unit = max(abs(centre), scale)
        if last.bias and len(self._tensors[last.bias]) == 1:
            network = self._architecture.with_weights(self._trained | {last.weight: 0 * self._initial[last.weight]})
            bias = tensors(network.module)[last.bias]

            @torch.no_grad()
            def output(step: int) -> float:
                bias.fill_(_rung(step))
                return float(network.scores(self._inputs)[0, 1])

            rungs = range(2 * RUNGS)
            low, middle, high = (_rung(bisect_left(rungs, centre + n * scale / 4, key=output)) for n in (-1, 0, 1))
            found = 4 * min((step for step in (middle - low, high - middle) if step > 0), default=0)
            self._unit, self._level = (found, {last.bias: torch.full_like(bias, middle)}) if found else (1, {})
        self._gains[last.weight] = _exponent(self._unit)

    def _levelled(self, plan: Plan) -> Plan:
        """A last bias far from zero gets an anchor, so that its coded value can have the labels' scale."""
        for name in self._level.keys() & plan.parts.keys():
            if (part := plan.parts[name]).spread and (part.anchor == Anchor.ZERO or self._is_new(name)):
                level = float(plan.start[name])
                anchor = constant(level if abs(level) > FAR * self._unit else 0, 1)
                base = self._anchor_tensor(name, anchor)
                rest = level - float(base)  # it sets the first scale, which a fit changes only slowly
                start = base + math.copysign(max(abs(rest), self._unit / 2), rest)
                parts = plan.parts | {name: replace(anchor, spread=part.spread)}
                return replace(plan, parts=parts, start=plan.start | {name: start})
        return plan

    def _ones_for_divisors(self) -> State:
        """The vectors and scalars, such as a temperature, that give no finite scores at zero."""
        unset = [
            name
            for name in describable(self._reference)
            if not self._reference[name].any() or self._reference[name].equal(self._initial[name])
        ]
        drawn = {name: self._initial[name] for name in unset}
        ones = {name: torch.ones_like(tensor) for name, tensor in drawn.items() if tensor.squeeze().ndim < 2}
        ones = {name: one for name, one in ones.items() if not drawn[name].equal(one)}

        def finite_without(*names: str) -> bool:
            state = self._reference | drawn | ones | {name: 0 * ones[name] for name in names}
            with torch.no_grad():
                return bool(self._architecture.with_weights(state).scores(self._inputs).isfinite().all())

        if finite_without(*ones) or not finite_without():
            return {}
        return {name: one for name, one in ones.items() if not finite_without(name)}

    def _from_trained(self) -> Plan:
        """The user's weights, as a step away from the reference."""
        parts = dict(self._divisors)
        for name in self._changed:
            if isinstance(self._tensors[name], nn.Parameter):
                parts[name] = self._moving(name)
            else:
                parts[name] = listed(self._trained[name])
        return Plan("the trained weights", parts, self._trained, self._matrices(parts))

    def head(self) -> Plan:
        """The last dense layer alone, refitted: the user's was trained on a body that has moved."""
        names = self.closing_layers[-1].names
        rows = self._rows_that_matter(len(self._tensors[names[0]]))
        parts = {name: self._moving(name, rows=rows) for name in names}
        start = {name: (self._reference if self._reference[name].any() else self._initial)[name] for name in names}
        if self._sample.task == "regression" and all(map(self._is_new, names)):
            start |= {names[0]: self._initial[names[0]] * self._unit} | self._level
        return self._levelled(Plan("the last layer", parts, start))

    def head_and_vectors(self) -> Plan:
        """The last dense layer, and the biases and gains of the whole body, which are few."""
        head, vectors = self.head(), [name for name in self._trainable() if self._tensors[name].ndim == 1]
        parts = {name: self._moving(name) for name in vectors} | head.parts
        return Plan("the last layer and all vectors", parts, self._reference | head.start)

    def _fresh(self) -> Plan:
        """No use of the trained weights. A matrix that the reference leaves at zero gets a free random one."""
        fitted = {name: listed(self._trained[name]) for name in self._divisors if name in self._changed}
        parts, start = self._divisors | fitted, {}
        for name in (name for name in self._trainable() if name not in self._divisors):
            anchor = default_anchor(self._reference[name])
            if anchor == Anchor.ZERO and self._tensors[name].ndim > 1:
                anchor = Anchor.RANDOM
            parts[name] = replace(self._moving(name, anchor), gain=self._gains.get(name, 0))
            start[name] = self._initial[name] if anchor == Anchor.ZERO else self._anchor_tensor(name, parts[name])
        return Plan("a fresh start", parts, start | self._level, self._matrices(parts))

    def _shortcut(self, body: Plan) -> list[Plan]:
        """Let the first of the closing dense layers compute the scores, and the others only pass them on.

        Identity matrices cost a few bits, and a short network needs far fewer bits than a long one.
        """
        closing = self.closing_layers
        classes = len(self._tensors[closing[-1].weight]) if closing else 0
        if len(closing) < 2 or any(len(self._tensors[layer.weight]) < classes for layer in closing):
            return []
        first, rows, parts = closing[0], self._rows_that_matter(classes), self._unanchored(body).parts
        for layer in closing:
            parts[layer.weight] = Part(Anchor.IDENTITY)
            parts |= {layer.bias: Part(Anchor.ZERO)} if layer.bias else {}
        parts[first.weight] = self._moving(first.weight, Anchor.ZERO, rows)
        drawn = {name: self._initial[name] * 2 ** (self._gains.get(name, 0) / 4) for name in first.names}
        start, gains = body.start | drawn | self._level, {closing[-1].weight}
        last, raises = closing[-1], first.bias and self._raised_bias_helps(parts, first.bias)
        parts[last.weight] = Part(Anchor.IDENTITY, self._gains.get(last.weight, 0))
        parts |= {name: self._moving(name, Anchor.ZERO) for name in self._level}
        if first.bias and raises:
            parts[first.bias] = replace(self._moving(first.bias, Anchor.IDENTITY, rows), gain=RAISED_BIAS)
            start[first.bias], gains = start[first.bias] + 2 ** (RAISED_BIAS / 4), set()
            if last.bias and (classes == 1 or self._sample.task == "multilabel") and not self._is_plain:
                # Nothing cancels the raise between such scores, so the last bias takes it off.
                raised = 2 ** ((RAISED_BIAS + parts[last.weight].gain) / 4)
                if self._level:
                    parts[first.bias] = Part(Anchor.IDENTITY, RAISED_BIAS)
                    start[last.bias] = self._level[last.bias] - raised
                else:
                    parts[last.bias] = constant(-raised, classes)
        elif first.bias:
            parts[first.bias] = self._moving(first.bias, Anchor.ZERO, rows)
        return [Plan("a shortcut through the last layers", parts, start, frozenset(gains))]

    def _unanchored(self, plan: Plan) -> Plan:
        """Matrices described from zero: that takes a shorter header, and lets whole units fade out."""
        from_zero = {name: self._moving(name, Anchor.ZERO) for name in self._matrices(plan.parts)}
        return Plan("no anchors", plan.parts | from_zero, plan.start)

    def _is_one_new_layer(self, plan: Plan) -> bool:
        """Does only an untrained last layer move? Then a random anchor is noise, and would rule out centring."""
        last = {name for layer in self.closing_layers[-1:] for name in layer.names}
        return plan.parts.keys() == last and all(map(self._is_new, last))

    def _is_new(self, name: str) -> bool:
        return not self._reference[name].any() or self._reference[name].equal(self._initial[name])

    def _rows_that_matter(self, outputs: int) -> int:
        """Between two classes only the difference of the scores decides."""
        return 1 if outputs == 2 and self._sample.task == "classification" else outputs

    def _matrices(self, parts: dict[str, Part]) -> frozenset[str]:
        return frozenset(name for name, part in parts.items() if self._tensors[name].ndim > 1 and part.spread)

    def _raised_bias_helps(self, parts: dict[str, Part], bias: str) -> bool:
        """True for activations that are steeper far to the right, like ReLU; false for those like tanh."""
        state = self._reference | {name: self._initial[name] * 2 ** (self._gains.get(name, 0) / 4) for name in parts}
        state |= {name: torch.ones_like(state[name]) for name in self._divisors}
        state |= {name: self._anchor_tensor(name, parts[name]) for layer in self.closing_layers for name in layer.names}

        def slope(level: float) -> float:
            low, high = (torch.full_like(state[bias], level) for _ in range(2))
            low[0], high[0] = level - 0.5, level + 0.5
            networks = [self._architecture.with_weights(state | {bias: values}) for values in (low, high)]
            with torch.no_grad():
                below, above = (network.scores(self._inputs) for network in networks)
            return float((above - below).abs().sum())

        return slope(2 ** (RAISED_BIAS / 4)) > 1.01 * slope(0)

    def _trainable(self) -> list[str]:
        parameters = [name for name in describable(self._reference) if isinstance(self._tensors[name], nn.Parameter)]
        return [name for name in parameters if self._tensors[name].requires_grad or name in self._changed]

    def _anchor_tensor(self, name: str, part: Part) -> Tensor:
        matrix = 2 ** (part.gain / 4) * anchor_matrix(part, name, self._reference)
        return torch.from_numpy(matrix).float().view_as(self._tensors[name])

    def _moving(self, name: str, anchor: Anchor | None = None, rows: int | None = None) -> Part:
        height, _ = as_matrix(tuple(self._tensors[name].shape))
        spread = Spread(rows or height, self._grids.get(name, (1, 1)))
        return Part(default_anchor(self._reference[name]) if anchor is None else anchor, spread=spread)


def default_anchor(reference: Tensor) -> Anchor:
    return Anchor.REFERENCE if reference.any() else Anchor.ZERO


def constant(value: float, size: int) -> Part:
    """The anchor nearest to a vector of this value."""
    if value < 0:
        return Part(Anchor.LISTED, _exponent(-value / 2**0.5), None, (-1,) * size)
    return Part(Anchor.IDENTITY, _exponent(value)) if value else Part(Anchor.ZERO)


def _exponent(size: float) -> int:
    return min(MOST_EXPONENT, max(-MOST_EXPONENT, round(4 * math.log2(size))))


def _rung(step: int) -> float:
    """Of a ladder from −2^40 to 2^40, whose rungs are closer near zero."""
    return math.sinh(56 * (step / RUNGS - 1)) / 2**40


def listed(tensor: Tensor) -> Part:
    """A fitted buffer, such as a scaler's, has no gradient to follow, so write each entry to half an octave."""
    sizes = tensor.flatten().abs().double()
    if not sizes.any():
        return Part(Anchor.ZERO)
    halves = (2 * sizes.log2()).clamp(-MOST_EXPONENT / 2 + 1, MOST_EXPONENT / 2).round()
    floor = int(halves[sizes > 0].min()) - 1
    entries = (halves - floor) * tensor.flatten().sign()
    return Part(Anchor.LISTED, 2 * floor, None, tuple(entries.long().tolist()))


def fold_statistics(module: nn.Module, trained: State, reference: State) -> State:
    """The same function with the reference's BatchNorm statistics, which then need no description."""
    state = dict(trained)
    for name in trained:
        layer, attribute = owner(module, name)
        prefix = name.removesuffix(attribute)
        mean, variance, gain, bias = (prefix + key for key in ("running_mean", "running_var", "weight", "bias"))
        if name == variance and isinstance(layer, nn.modules.batchnorm._NormBase) and {gain, bias} <= state.keys():
            slope = trained[gain] / (trained[variance] + layer.eps).sqrt()
            state[gain] = trained[gain] * ((reference[variance] + layer.eps) / (trained[variance] + layer.eps)).sqrt()
            state[bias] = trained[bias] + slope * (reference[mean] - trained[mean])
            state[mean], state[variance] = reference[mean], reference[variance]
    return state
