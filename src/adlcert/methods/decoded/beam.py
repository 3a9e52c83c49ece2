"""For two classes and one new layer, a beam search for the path, under the exact Gaussian of a least-squares fit.

It sees the correlations among features, which the diagonal Gaussian of the general search can only make up for later.
"""

import math
from dataclasses import replace

import torch
from torch import Tensor

from adlcert.certificate.bits import Bits
from adlcert.certificate.proofs.decoded.codebook import STATES, placement, table
from adlcert.certificate.proofs.decoded.message import STAGE_BITS, Anchor, Description, Part, Spread, write
from adlcert.methods.decoded.objective import Classes, objective_of
from adlcert.methods.decoded.trellis import BRANCHES
from adlcert.methods.problem import Effort, Problem

MOST_FEATURES, MOST_EXAMPLES = 2048, 2**15
MOST_PRODUCTS = 2**33  # in counting the mistakes of the paths that a beam ends with
LENGTHS = (4, 6, 9, 13, 19, 28, 40, 56, 80, 112, 160)  # in stages, for a first look with a narrow beam
BEAMS = {"quick": (256, 3), "normal": (4096, 15), "thorough": (16384, 31)}  # the width, and the lengths to try
SCALES = torch.arange(-48, 9)  # in quarter octaves, for features of size 1
AMPLIFY = 16  # likewise: it lifts the margins clear of the tolerance


def beam_messages(problem: Problem, weight: str, effort: Effort) -> list[Bits]:
    """One message, or none if the layer does not suit. The sample must hold the layer's features."""
    (outputs, size), objective = problem.reference[weight].shape, objective_of(problem)
    if outputs > 2 or size > MOST_FEATURES or not isinstance(objective, Classes):
        return []
    few = problem.sample.few(MOST_EXAMPLES)
    features, labels = next(few.batches(len(few)))
    assert isinstance(features, Tensor)
    # Only the first row is coded. It scores class 0 of two outputs, or class 1 if it is alone.
    signed = features * (2 * labels[:, None] - 1) * (1 if outputs == 1 else -1)
    fit = LeastSquares(signed, objective_of(replace(problem, sample=few, imitated=None)).weights)

    def attempt(stages: int, width: int) -> tuple[float, int, Bits]:
        scale, path, error = fit.best_path(stages, width)
        part = Part(Anchor.ZERO, spread=Spread(1, (1, 1), scale + AMPLIFY))
        message = write(Description({weight: part}, path), problem.reference)
        return objective.estimate(error, len(message)), stages, message

    # Each length has a codebook of its own, so each is a fresh draw.
    (width, count), (_, middle, _) = BEAMS[effort], min(attempt(n, 64) for n in LENGTHS if n == 4 or n <= size)
    return [min(attempt(n, width) for n in range(max(1, middle - count // 2), middle + count // 2 + 1))[2]]


class LeastSquares:
    def __init__(self, signed: Tensor, weights: Tensor) -> None:
        """Each row is an example's features times its label, ±1."""
        self._signed, self._weights, roots = signed, weights, weights.double().sqrt()[:, None]
        exact = signed * roots
        values, self._axes = torch.linalg.eigh(exact.T @ exact)
        self._curvature, self._pull = values.clamp_min(0), exact.mul_(roots).sum(0) @ self._axes

    def best_path(self, stages: int, width: int) -> tuple[int, tuple[int, ...], float]:
        """The scale, the path with the fewest mistakes among those that the beam ends with, and its error."""
        scale, mean, covariance = self._posterior(STAGE_BITS * stages)
        stage, offset, sign = map(torch.from_numpy, placement(len(mean), stages))
        order, codebook = stage.argsort(stable=True), torch.from_numpy(table()).float()
        mean, root = mean[order].float(), torch.linalg.cholesky(covariance[order][:, order]).float()
        # Values are mean + root · normals, so the normals of earlier stages give what a stage should hold.
        paths, normals = torch.zeros(1, 0, dtype=torch.int64), torch.zeros(1, 0)
        states, scores = torch.zeros(1, dtype=torch.int64), torch.zeros(1)
        for members in order.split(stage.bincount(minlength=stages).tolist()):
            here = slice(normals.shape[1], normals.shape[1] + len(members))
            after = (states[:, None] * BRANCHES + torch.arange(BRANCHES)) % STATES
            values = sign[members] * codebook[(after[..., None] + offset[members]) % STATES]
            expected = mean[here] + normals @ root[here, : here.start].T
            new = (values - expected[:, None]) @ root[here, here].inverse().T
            ratios = scores[:, None] + (values.square() - new.square()).sum(2) / 2
            scores, kept = ratios.flatten().topk(min(width, ratios.numel()))
            states, parents = after.flatten()[kept], kept // BRANCHES
            paths = torch.cat([paths[parents], kept[:, None] % BRANCHES], 1)
            normals = torch.cat([normals[parents], new.flatten(0, 1)[kept]], 1)
        signed = self._signed[:, order]
        finalists = mean + normals[: MOST_PRODUCTS // signed.numel()] @ root.T
        wrong = torch.cat([(some @ signed.T <= 0).float() @ self._weights for some in finalists.split(256)])
        return scale, tuple(paths[wrong.argmin()].tolist()), float(wrong.min()) / len(signed)

    def _posterior(self, bits: int) -> tuple[int, Tensor, Tensor]:
        """Of the Gaussians that these bits can pay for, the one whose scores go most closely with the labels."""
        sizes = 2 ** (SCALES[:, None].double() / 4)
        log_weight = torch.full_like(sizes, -5)  # of the squared error, found for each scale by bisection
        for step in range(4, -10, -1):
            precision = 1 + log_weight.exp() * sizes**2 * self._curvature
            mean = log_weight.exp() * sizes * self._pull / precision
            nats = (mean**2 + 1 / precision - 1 + precision.log()).sum(1, keepdim=True) / 2
            log_weight += 2.0 ** (step - 1) * (bits * math.log(2) - nats).sign()
        best = (mean @ self._pull / ((mean**2 + 1 / precision) @ self._curvature).sqrt()).argmax()
        # The floor keeps the matrix definite through rounding.
        variances = (1 / precision[best]).clamp_min(1e-8)
        return int(SCALES[best]), self._axes @ mean[best], self._axes * variances @ self._axes.T
