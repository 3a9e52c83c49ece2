"""The map from coded values to a module's tensors, with a header that is still a vector of real numbers."""

import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn

from adlcert.certificate.proofs.decoded.decoder import anchor_matrix, coordinate_shape, cosines, tilt_features
from adlcert.certificate.proofs.decoded.message import MOST_EXPONENT, MOST_TILT, Anchor, Part, tilted
from adlcert.certificate.state import State, tensors
from adlcert.methods.decoded.plans import Plan

QUARTER_OCTAVE = math.log(2) / 4
SCALE, TILTS, GAIN = 0, slice(1, 6), 6  # the columns of the header
LARGEST_WHOLE_BASIS = 64  # up to this area one product with the whole basis is quicker than one for each axis


@dataclass
class CodedTensor:
    """A tensor of the module that the message describes: base + scale · (coded values, in a cosine basis)."""

    name: str
    part: Part
    tensor: Tensor  # the module's own, written in place
    anchor: Tensor
    base: Tensor  # the anchor times its gain
    span: slice  # of the flat coordinates
    shape: tuple[int, ...] = (1, 1, 0, 0)
    features: tuple[Tensor, ...] = ()  # what the tilts multiply, for rows, columns and frequencies
    bases: tuple[Tensor, ...] = ()

    def to_tensor(self, values: Tensor) -> Tensor:
        """Scaled coordinates as the tensor's first rows. Each product takes the first axis and leaves it last."""
        for basis in self.bases:
            values = values.view(len(basis), -1).T @ basis
        return values.view(self.shape[2], *self.tensor.shape[1:])

    def to_coordinates(self, tensor: Tensor) -> Tensor:
        """The transpose of `to_tensor`, and so its inverse."""
        values = tensor[: self.shape[2]] if tensor.ndim else tensor
        for basis in reversed(self.bases):
            values = basis @ values.reshape(-1, len(basis)).T
        return values.reshape(-1)


class Prior:
    def __init__(self, module: nn.Module, plan: Plan, reference: State, device: torch.device) -> None:
        own_tensors, parts = tensors(module), sorted(plan.parts.items())
        module.requires_grad_(False)
        for layer in module.modules():
            if isinstance(layer, nn.RNNBase):  # a captured graph would go on writing where its weights were before
                layer.flatten_parameters()
                vars(layer)["flatten_parameters"] = lambda: None
        self.size = 0  # of the flat vector of coded values
        self.tensors = [self._coded(name, part, own_tensors[name], reference, device) for name, part in parts]
        self.header = torch.tensor([_header_row(part) for _, part in parts], device=device).view(-1, GAIN + 1)
        self.learned = torch.tensor([_learned(coded, plan) for coded in self.tensors], device=device).view(-1, GAIN + 1)
        self._steepest = torch.tensor([_steepest_tilts(coded) for coded in self.tensors], device=device)
        self.spread = [coded for coded in self.tensors if coded.part.spread]
        self.scale = torch.empty(self.size, device=device)
        for coded, learned in zip(self.tensors, self.learned, strict=True):
            coded.tensor.requires_grad_(bool(coded.part.spread or (learned.any() and not plan.header_is_final)))
        self.moving = [coded for coded in self.tensors if coded.tensor.requires_grad]
        self.refresh()

    def start_from(self, start: State) -> Tensor:
        """Set each scale to the size of the tensor's first guess, and return that guess in coordinates."""
        guess = torch.zeros_like(self.scale)
        for row, coded in zip(self.header, self.tensors, strict=True):
            if coded.part.spread:
                values = coded.to_coordinates(start[coded.name].to(guess.device).view_as(coded.base) - coded.base)
                size = float(values.square().mean().sqrt()) or 0.3 * float(coded.base.square().mean().sqrt()) or 0.03
                row[SCALE] = math.log(1.1 * size) / QUARTER_OCTAVE
                guess[coded.span] = values / (1.1 * size)
        self.refresh()
        return guess

    @torch.no_grad()
    def refresh(self) -> None:
        """After any change of the header."""
        self.header[:, SCALE].clamp_(-MOST_EXPONENT + 12, MOST_EXPONENT - 12)
        self.header[:, TILTS].clamp_(-self._steepest, self._steepest)
        self.header[:, GAIN].clamp_(-MOST_EXPONENT, MOST_EXPONENT)
        for row, coded in zip(self.header * QUARTER_OCTAVE, self.tensors, strict=True):
            torch.mul(coded.anchor, row[GAIN].exp(), out=coded.base)
            coded.tensor.copy_(coded.base.view_as(coded.tensor))
            if coded.part.spread:
                rows, columns, frequencies = coded.features
                tilts = row[TILTS]
                by_frequency = (frequencies @ tilts[2:] + row[SCALE]).exp()
                by_unit = (rows[:, None] * tilts[0] + columns * tilts[1]).exp()
                torch.outer(by_frequency, by_unit.view(-1), out=self.scale[coded.span].view(len(by_frequency), -1))

    @torch.no_grad()
    def set_weights(self, values: Tensor) -> None:
        scaled = values * self.scale
        for coded in self.spread:
            # A view of the tensor is not kept, since the module may move its storage.
            base, target = coded.base, coded.tensor if coded.tensor.ndim else coded.tensor[None]
            if (rows := coded.shape[2]) < len(base):
                base, target = base[:rows], target[:rows]
            torch.add(base, coded.to_tensor(scaled[coded.span]), out=target)

    def coordinate_gradient(self, gradients: list[Tensor], out: Tensor) -> None:
        """From gradients for the moving tensors to the gradient for the coordinates."""
        pairs = zip(self.moving, gradients, strict=True)
        torch.cat([coded.to_coordinates(g) for coded, g in pairs if coded.part.spread], out=out)
        out *= self.scale

    def header_gradient(self, log_scale_grad: Tensor, tensor_grads: list[Tensor]) -> Tensor:
        """From gradients for each coordinate's log-scale and for the moving tensors."""
        gradient = torch.zeros_like(self.header)
        totals = {coded.name: total for coded, total in zip(self.moving, tensor_grads, strict=True)}
        for row, coded in zip(gradient, self.tensors, strict=True):
            if coded.name in totals and coded.part.anchor != Anchor.ZERO:
                row[GAIN] = (totals[coded.name] * coded.base).sum()
            if coded.part.spread:
                rows, columns, frequencies = coded.features
                block = log_scale_grad[coded.span].view(len(frequencies), len(rows), len(columns))
                by_frequency, by_unit = block.sum((1, 2)), block.sum(0)
                row[SCALE], row[1], row[2] = by_frequency.sum(), by_unit.sum(1) @ rows, by_unit.sum(0) @ columns
                row[3:GAIN] = by_frequency @ frequencies
        return gradient * self.learned

    def _coded(self, name: str, part: Part, tensor: Tensor, reference: State, device: torch.device) -> CodedTensor:
        def as_floats(array: object) -> Tensor:
            return torch.as_tensor(array).to(device, torch.float32)

        anchor = as_floats(anchor_matrix(part, name, reference)).view(tensor.shape or (1,))
        coded = CodedTensor(name, part, tensor, anchor, torch.empty_like(anchor), slice(0, 0))
        if part.spread:
            coded.shape = coordinate_shape(tuple(tensor.shape), part.spread)
            coded.span = slice(self.size, self.size + math.prod(coded.shape))
            self.size = coded.span.stop
            rows, columns, *frequencies = (as_floats(feature).flatten() for feature in tilt_features(coded.shape))
            coded.features = rows, columns, torch.stack(frequencies, 1)
            down, across = (as_floats(cosines(side)) for side in part.spread.grid)
            if (area := math.prod(part.spread.grid)) > 1:
                coded.bases = (torch.kron(down, across),) if area <= LARGEST_WHOLE_BASIS else (down, across)
        return coded


def rounded_parts(plan: Plan, header: Tensor) -> dict[str, Part]:
    parts = {}
    for row, (name, part) in zip(header.round().long().tolist(), sorted(plan.parts.items()), strict=True):
        spread = part.spread and replace(part.spread, scale=row[SCALE], tilts=tuple(row[TILTS]))
        parts[name] = replace(part, gain=row[GAIN], spread=spread)
    return parts


def _steepest_tilts(coded: CodedTensor) -> list[int]:
    """Limits, since a steep tilt switches most of a narrow layer off. That helps early on, but is never undone."""
    return [min(MOST_TILT, max(2, units // 5)) for units in coded.shape[2:]] + [MOST_TILT] * 3


def _header_row(part: Part) -> list[float]:
    return [float(n) for n in ((part.spread.scale, *part.spread.tilts) if part.spread else (0,) * GAIN) + (part.gain,)]


def _learned(coded: CodedTensor, plan: Plan) -> list[bool]:
    spread = coded.part.spread
    shaping = (True, *tilted(tuple(coded.tensor.shape), spread.rows, spread.grid)) if spread else (False,) * GAIN
    return [*shaping, coded.name in plan.learned_gains and coded.part.anchor != Anchor.ZERO]
