"""`export`: the certified network, as a module, as safetensors or as ONNX."""

import inspect
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from torch import nn

from adlcert.api.networks import checked_state, decoded_state, saved_categories
from adlcert.api.outputs import Location, require_writable
from adlcert.api.reading import model_for, task_of
from adlcert.api.results import AS_IT_IS, Certificate, claim_of, usable, write_weights
from adlcert.api.sources import Sources, require_no_architecture
from adlcert.api.verify import verify
from adlcert.certificate.builtin.networks import network_of
from adlcert.certificate.formats.v2 import Claim
from adlcert.certificate.network import Network
from adlcert.errors import ClaimRejected, InputError
from adlcert.inputs.code import isolated
from adlcert.inputs.model import read_network


class Found(NamedTuple):
    network: Network
    built: nn.Module  # as the code builds it
    categories: Sequence[str] = ()
    classes: Sequence[str] = ()  # of a converted model


@isolated()
def export(
    certificate: Certificate | Location,
    model: Any = None,
    *,
    reference: Any = None,
    out: Location | None = None,
    model_arguments: dict[str, Any] | str | None = None,
    weights: Any = None,
    data: Any = None,
    **verifying: Any,
) -> nn.Module:
    """A new module, in eval mode, that holds the certified weights. `out` names a safetensors or an `.onnx` file.

    This decodes and does not verify. A certificate from `train` also needs its saved `weights`, or else the `data`,
    with any other keywords of `verify`, to train them again. `model` is left as it was.
    """
    if unknown := verifying.keys() - inspect.signature(verify).parameters:
        raise TypeError(f"export() got an unexpected keyword argument {min(unknown)!r}")
    claim = claim_of(certificate)
    if claim.proof.pin is not None:
        raise InputError(AS_IT_IS)
    sources = Sources(model, data, weights=weights, reference=reference, model_arguments=model_arguments)
    if out is not None:
        require_writable(out, [certificate, *sources.files(), verifying.get("preprocess")])
    if as_onnx := out is not None and Path(out).suffix.lower() == ".onnx":
        from adlcert.api.onnx_files import write_onnx  # which refuses now, before a long replay, if onnx is missing
    if claim.proof.trains and weights is None and data is not None:
        try:
            certificate = verify(
                certificate, model, data, reference=reference, model_arguments=model_arguments, **verifying
            )
        except ClaimRejected as error:
            raise InputError(f"There is no network to export. {error}") from None
    network, built, categories, classes = _found(certificate, claim, sources)
    if out is not None and as_onnx:
        write_onnx(out, network, claim.reading, categories)
    elif out is not None:
        write_weights(out, network.module, built, categories)
    return usable(network, claim, classes)


def _found(certificate: Certificate | Location, claim: Claim, sources: Sources) -> Found:
    given = sources.weights is not None
    if isinstance(certificate, Certificate) and certificate.call.evidence and claim.proof.trains and not given:
        return Found(
            certificate.network(),
            certificate.call.evidence.architecture.module,
            certificate.call.categories,
            certificate.setting.classes,
        )
    if claim.proof.builds:
        require_no_architecture(sources)
        network = network_of(checked_state(claim, None, sources), task_of(claim))
        return Found(network, network.module, saved_categories(sources.weights))
    code, _ = model_for(claim, sources)
    shapes = sources.weights if given else None if sources.reference == "builtin" else sources.reference
    built = read_network(code, shapes_from=shapes).module
    state = (checked_state if given and claim.covers != "decoded" else decoded_state)(claim, code, sources)
    network = Network(built, claim.reading.outputs == "probabilities", task=task_of(claim)).with_weights(state)
    return Found(network, built, (), code.classes or ())
