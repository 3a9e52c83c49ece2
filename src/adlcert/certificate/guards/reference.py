"""Has a given reference seen the sample? No test can prove that it has not, so only the certain cases are refused."""

from collections.abc import Iterator
from contextlib import ExitStack

import torch
from scipy.special import bdtr
from torch import Tensor, nn
from torch.nn.functional import one_hot

from adlcert.certificate.captured import is_regular
from adlcert.certificate.evidence import Evidence
from adlcert.certificate.mistakes import plain_error
from adlcert.certificate.network import Network, full_precision
from adlcert.certificate.origin import Origin, contents, is_estimate
from adlcert.certificate.reference import builtin_reference, zero_reference
from adlcert.certificate.sample import Sample
from adlcert.certificate.state import State, buffers, tensors

MOST_DRAWS = 5000  # honest weights beat them all once in as many times
MOST_WORK = 2**34  # weights times examples, over all draws
SETTLING_DRAWS = 48  # after which their mean and deviation are trusted
DEVIATIONS = 12  # a χ² of one degree, the widest case, gets so far once in 50,000 times
MOST_FEATURES = 128
REMEDY = (
    "The reference must not depend on this data. Leave it out, or train from `adlcert.initialise(model)` and use "
    "`--reference builtin`. Only if it was trained on other data, say so with --pretrained."
)


def reference_obstacles(evidence: Evidence, weights: State | None) -> Iterator[str]:
    """`weights` are given where the proof counts their distance from the reference."""
    terms, sample = evidence.terms, evidence.sample
    if terms.reference != "given" or (terms.pretrained and not sample.other_part):
        return
    network = evidence.architecture.with_weights(evidence.reference)
    if terms.pretrained:
        few = sample.few(2048)
        error, guess = plain_error(network, few), few.guessing_error
        if (
            error < 0.8 * guess
            if few.task == "regression"
            else bdtr(round(error * len(few)), len(few), guess) < 1 / MOST_DRAWS
        ):
            yield (
                "The data holds a training part and a test part, and the reference already fits the training part. "
                "Name a part that it never saw, as in `--label y_test`."
            )
    elif name := evidence.origin.published:
        yield (
            f"No program can tell whether {name} was trained on these examples: a body that was hides behind a new "
            "head. If it was trained on other data, say so with --pretrained."
        )
    elif name := next(_filled_buffers(evidence), None):
        unsure = "" if evidence.origin.build else " If its code does build it, pass that class or function."
        yield f"The reference has seen data: its {name} is not what the model's code builds.{unsure} {REMEDY}"
    elif weights is not None and _is_same_as(weights, evidence):
        yield (
            "The reference already fits the sample: it is the trained weights themselves. A `state_dict()` goes on "
            f"changing as the model trains; `adlcert.snapshot(model)`, taken before training, does not. {REMEDY}"
        )
    elif fits_beyond_luck(network, sample, evidence.origin):
        yield f"The reference already fits the sample, far better than untrained weights do by luck. {REMEDY}"


def fits_beyond_luck(network: Network, sample: Sample, origin: Origin) -> bool:
    """Initial weights are as likely in any order and with any signs, so they fit no better than such copies.

    This overwrites the network's parameters.
    """
    held = [tensor for tensor in tensors(network.module).values() if isinstance(tensor, nn.Parameter)]
    drawn = [(tensor, tensor.detach().clone()) for tensor in held if not _is_computed(tensor, origin)]
    size = max(1, sum(tensor.numel() for tensor in held))
    few, generator = sample.few(min(4096, max(512, 2**27 // size))), torch.Generator().manual_seed(0)
    found, by_luck = _fit(network, few, through_head=True), []
    unmatched = torch.ones_like(found, dtype=torch.bool)
    for count in range(1, min(MOST_DRAWS, max(SETTLING_DRAWS, MOST_WORK // (size * len(few)))) + 1):
        for tensor, values in drawn:
            tensor.data.copy_(_redrawn(values, generator))
        by_luck.append(_fit(network, few, through_head=count <= SETTLING_DRAWS))
        unmatched &= found > by_luck[-1]
        if count == SETTLING_DRAWS:
            deviation, mean = torch.std_mean(torch.stack(by_luck), 0)
            if (unmatched & (found - mean > DEVIATIONS * (deviation + 1 / len(few)))).any():
                return True
            found, unmatched = found[:1], unmatched[:1]  # only the first measure goes on, to the exact test
        if not unmatched.any():
            return False
    return count == MOST_DRAWS


def _is_computed(parameter: Tensor, origin: Origin) -> bool:
    """Such as an identity or a bank of filters, which may well beat luck."""
    return is_regular(parameter) or any(contents(parameter) in build.parameters for build in origin.builds)


def _redrawn(values: Tensor, generator: torch.Generator) -> Tensor:
    """In another order, and with other signs unless they all have the same."""
    shuffled = values.flatten()[torch.randperm(values.numel(), generator=generator)].view(values.shape)
    if values.min() < 0 < values.max():
        shuffled *= 2 * torch.randint(2, values.shape, generator=generator) - 1
    return shuffled


def _fit(network: Network, sample: Sample, through_head: bool) -> Tensor:
    """How well the scores agree with the labels; then how well a linear rule could, on them and on the last layers.

    So a trained body shows through a new head.
    """
    layers = [layer for layer in network.module.modules() if isinstance(layer, nn.Linear)][-3:]
    seen: dict[nn.Module | None, list[Tensor]] = {None: []}

    def keep(layer: nn.Module, given: tuple[Tensor, ...]) -> None:
        if given and given[0].ndim == 2:
            seen.setdefault(layer, []).append(given[0][:, :: -(-given[0].shape[1] // MOST_FEATURES)].clone())

    with full_precision(), ExitStack() as hooks:
        for layer in layers if through_head else ():
            hooks.enter_context(layer.register_forward_pre_hook(keep))
        for inputs, _ in sample.batches():
            seen[None].append(network.scores(inputs).log_softmax(1))
    labels = one_hot(sample.labels, len(sample.classes)).double()
    labels -= labels.mean(0)
    features = [torch.cat(parts).double().nan_to_num(0, 0, 0) for parts in seen.values()]
    features = [table - table.mean(0) for table in features if len(table) == len(sample)]
    scores = features[0] - features[0].mean(1, keepdim=True)
    fits = [(scores * labels).sum() / (scores.norm() * labels.norm())]
    for table in features if through_head else ():
        gram, cross = table.T @ table, table.T @ labels
        fits.append((cross * (torch.linalg.pinv(gram, rtol=1e-9, hermitian=True) @ cross)).sum() / labels.norm() ** 2)
    return torch.stack(fits).nan_to_num(0)


def _filled_buffers(evidence: Evidence) -> Iterator[str]:
    """Such as BatchNorm's statistics, or a table that was fitted before training began."""
    module, origin = evidence.architecture.module, evidence.origin
    blank, held = zero_reference(module), buffers(module)
    for name, own in tensors(module).items():
        tensor = evidence.reference[name]
        if tensor.equal(blank[name]) or is_estimate(name):
            continue
        if isinstance(own, nn.Parameter):
            if not tensor.is_floating_point() and not _is_computed(tensor, origin):  # such as a choice of columns
                yield name
        elif name not in held or (
            not origin.built(tensor) and not any(tuple(tensor.shape) in build.varying for build in origin.builds)
        ):
            yield name


def _is_same_as(weights: State, evidence: Evidence) -> bool:
    reference, module = evidence.reference, evidence.architecture.module
    if not all(tensor.equal(reference[name]) for name, tensor in weights.items()):
        return False
    usual = builtin_reference(module)
    return any(tensor.any() and not tensor.equal(usual[name]) for name, tensor in reference.items())
