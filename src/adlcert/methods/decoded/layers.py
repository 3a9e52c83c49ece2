"""A network's layers in the order in which they run, and which of them it can do without."""

import math
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves, tree_map

from adlcert.certificate.network import Inputs, Network
from adlcert.certificate.proofs.decoded.decoder import anchor_matrix
from adlcert.certificate.proofs.decoded.message import Anchor, Part
from adlcert.certificate.reference import builtin_reference
from adlcert.certificate.state import NORMALISATIONS, State, tensors

CONVOLUTIONS = (nn.Conv1d, nn.Conv2d, nn.Conv3d)
EMBEDDINGS = (nn.Embedding, nn.EmbeddingBag)
LAYERS = (nn.Linear, *CONVOLUTIONS, *EMBEDDINGS, nn.MultiheadAttention, nn.RNNBase)
LEAST_VIEW = 0.97  # the share of the inputs that must still reach the scores


@dataclass(frozen=True, eq=False)
class Layer:
    module: nn.Module
    matrices: tuple[str, ...]
    vectors: tuple[str, ...]  # its biases, or else those of a normalisation that follows it
    reads_data: bool  # no other layer comes before it
    source: int  # the same for layers that read one tensor

    @property
    def strides(self) -> bool:
        return isinstance(self.module, CONVOLUTIONS) and max(self.module.stride) > 1

    @property
    def has_kernel(self) -> bool:
        return isinstance(self.module, CONVOLUTIONS) and max(self.module.kernel_size) > 1


@dataclass(frozen=True)
class Saving:
    """Layers that need no coded values: they are zero, or else the one layer passes its input on."""

    layers: tuple[Layer, ...]
    passes: bool = False

    def parts(self) -> dict[str, Part]:
        if not self.passes:
            return {name: Part(Anchor.ZERO) for layer in self.layers for name in layer.matrices}
        (layer,) = self.layers
        return {layer.matrices[0]: Part(Anchor.IDENTITY if isinstance(layer.module, nn.Linear) else Anchor.CENTRE)}


def layers_of(network: Network, inputs: Inputs) -> list[Layer]:
    """This changes which of the module's tensors require gradients."""
    names = {id(tensor): name for name, tensor in tensors(network.module).items()}
    calls: dict[nn.Module, Tensor] = {}

    def own(module: nn.Module, matrices: bool) -> tuple[str, ...]:
        return tuple(names[id(tensor)] for tensor in module.parameters() if (tensor.ndim > 1) == matrices)

    def record(module: nn.Module, given: tuple[Any, ...], named: dict[str, Any]) -> None:
        calls.setdefault(module, tree_leaves((given, named))[0])

    network.module.requires_grad_(False)
    with ExitStack() as hooks, torch.enable_grad():
        for module in network.module.modules():
            if isinstance(module, LAYERS + NORMALISATIONS):
                module.requires_grad_(isinstance(module, LAYERS))
                hooks.enter_context(module.register_forward_pre_hook(record, with_kwargs=True))
        network.scores(inputs)
    layers = []
    for module, after in zip(calls, [*list(calls)[1:], None], strict=True):
        if isinstance(module, LAYERS):
            shift = getattr(after, "bias", None) if isinstance(after, NORMALISATIONS) else None
            vectors = own(module, False) or (() if shift is None else (names[id(shift)],))
            layers.append(Layer(module, own(module, True), vectors, not calls[module].requires_grad, id(calls[module])))
    return layers


def lively(module: nn.Module, reference: State) -> State:
    """Random parameters under which a signal neither fades nor grows much with depth."""
    drawn, own = builtin_reference(module), tensors(module)
    parameters = (name for name in own if isinstance(own[name], nn.Parameter))
    return reference | {name: drawn[name] * (math.sqrt(6) if own[name].ndim > 1 else 1) for name in parameters}


def values_of(parts: dict[str, Part], reference: State) -> State:
    """For parts that have neither a gain nor a spread."""
    matrices = {name: torch.from_numpy(anchor_matrix(part, name, reference)) for name, part in parts.items()}
    return {name: matrix.float().view(reference[name].shape) for name, matrix in matrices.items()}


def savings(network: Network, blank: State, layers: list[Layer], inputs: Inputs) -> list[Saving]:
    """As many as leave the scores a view of the whole input, starting with those most likely to be missed."""
    generator = torch.Generator().manual_seed(0)
    # A blank border would hide from the gradient behind a ReLU or a tie.
    inputs = tree_map(
        lambda x: x + x.std() * torch.rand(x.shape, generator=generator) if x.is_floating_point() else x, inputs
    )
    state = lively(network.module, blank) | {name: blank[name] for layer in layers for name in layer.vectors}
    reach = partial(_reach, network.with_weights(state), layers, inputs)
    live, whole_view = reach(state)
    needed = {layer for layer in live if layer.reads_data or layer is live[-1] or (layer.strides and layer.has_kernel)}
    found = [Saving(tuple(layer for layer in layers if layer not in live))]
    # A shortcut that strides skips pixels, so it goes before the branch beside it can.
    order = sorted(layers, key=lambda layer: (not layer.strides, -layers.index(layer)))
    for passes, layer in ((passes, layer) for passes in (False, True) for layer in order):
        if layer not in live or layer in needed or (passes and not _can_pass(layer, blank)):
            continue
        tried = state | values_of(Saving((layer,), passes).parts(), blank)
        alive, view = reach(tried)
        if view >= LEAST_VIEW * whole_view and needed <= set(alive):
            lost = (layer,) if passes else tuple(other for other in live if other is layer or other not in alive)
            found.append(Saving(lost, passes))
            state, live = tried | values_of(found[-1].parts(), blank), [other for other in live if other not in lost]
    return sorted(found, key=lambda saving: _rank(saving, layers))


def _rank(saving: Saving, layers: list[Layer]) -> tuple[int, int]:
    """Kernels that widen the network come first, then branches, then other layers, and shortcuts last."""
    if not saving.layers:
        return 4, 0
    first = saving.layers[0]
    if saving.passes:
        widens = first.has_kernel and first.module.out_channels != first.module.in_channels
        return 0 if widens else 2, layers.index(first)
    return 3 if first.strides else 1, layers.index(first)


def _can_pass(layer: Layer, state: State) -> bool:
    shape = state[layer.matrices[0]].shape
    return isinstance(layer.module, CONVOLUTIONS) or (isinstance(layer.module, nn.Linear) and shape[0] == shape[1])


def _reach(network: Network, layers: list[Layer], inputs: Inputs, state: State) -> tuple[list[Layer], int]:
    """The layers that the scores depend on, and how many entries of an input they do."""
    own = tensors(network.module.requires_grad_(True))
    with torch.no_grad():
        for name, tensor in own.items():
            tensor.copy_(state[name])
    inputs = tree_map(lambda x: x.detach().requires_grad_(x.is_floating_point()), inputs)
    floats = [x for x in tree_leaves(inputs) if x.requires_grad]
    with torch.enable_grad():
        scores = network.scores(inputs)
        # Less its mean over examples, this has no gradient for what only shifts every example alike.
        direction = torch.randn(scores.shape, generator=torch.Generator().manual_seed(0))
        wanted = [*(own[layer.matrices[0]] for layer in layers), *floats]
        gradients = torch.autograd.grad(scores, wanted, direction - direction.mean(0), materialize_grads=True)
    if not (scores - scores[0]).abs().max() > 1e-6 * scores.abs().max():
        return [], 0
    live = [layer for layer, gradient in zip(layers, gradients, strict=False) if gradient.to_dense().any()]
    return live, sum(int(gradient.any(0).sum()) for gradient in gradients[len(layers) :])


def skip_idle(network: Network, moving: Iterable[str], inputs: Inputs) -> None:
    """Spare the work of submodules in which nothing moves, and which return their input or zeros."""
    own = tensors(network.module)
    busy = {id(own[name]) for name in moving}
    entered: dict[nn.Module, Tensor | None] = {}
    shortcuts: dict[nn.Module, Callable[..., Tensor] | None] = {}

    def before(module: nn.Module, given: tuple[Any, ...]) -> None:
        entered[module] = given[0].clone() if given and isinstance(given[0], Tensor) else None

    def after(module: nn.Module, _: object, output: object) -> None:
        if (given := entered[module]) is None or not isinstance(output, Tensor) or module in shortcuts:
            shortcuts[module] = None
        elif not output.any():
            shortcuts[module] = partial(_zeros, output.shape[1:]) if given.any() else None
        else:
            shortcuts[module] = _same if given.shape == output.shape and given.allclose(output, 1e-4, 0) else None

    with ExitStack() as hooks, torch.no_grad():
        for module in network.module.modules():
            if (held := {id(tensor) for tensor in module.parameters()}) and held.isdisjoint(busy):
                hooks.enter_context(module.register_forward_pre_hook(before))
                hooks.enter_context(module.register_forward_hook(after))
        network.scores(inputs)
    for module, shortcut in shortcuts.items():
        if shortcut:
            module.forward = shortcut


def _same(given: Tensor, /, *_: object, **__: object) -> Tensor:
    return given.clone()  # the caller may add to it in place


def _zeros(shape: torch.Size, given: Tensor, /, *_: object, **__: object) -> Tensor:
    return given.new_zeros(len(given), *shape)
