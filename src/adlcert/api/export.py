"""`export`: the network that a certificate's message decodes to, or trains."""

from typing import Any

from torch import nn

from adlcert.api.outputs import Location, require_writable
from adlcert.api.reading import Sources, given_tensors, model_for, reference_of, version_hints
from adlcert.api.results import Certificate, claim_of, write_weights
from adlcert.api.verify import verify
from adlcert.certificate.bits import MessageError
from adlcert.certificate.claim import foreign_network, message_of
from adlcert.certificate.proofs.base import NoProof
from adlcert.errors import ClaimRejected, InputError
from adlcert.inputs.code import isolated
from adlcert.inputs.model import read_network


@isolated()
def export(
    certificate: Certificate | Location,
    model: Any,
    *,
    reference: Any = None,
    out: Location | None = None,
    model_arguments: dict[str, Any] | str | None = None,
    data: Any = None,
    **verifying: Any,
) -> nn.Module:
    """A new module, in eval mode, that holds the decoded weights. With `out`, they are also saved as safetensors.

    This decodes and does not verify. A certificate from `train` also needs the `data`, with any other keywords of
    `verify`, since its weights come from verifying it. `model` is left as it was.
    """
    if out is not None:
        require_writable(out, [certificate, model, reference, data, verifying.get("preprocess")])
    claim = claim_of(certificate)
    if claim.proof.trains and data is not None:
        try:
            verified = verify(
                certificate, model, data, reference=reference, model_arguments=model_arguments, **verifying
            )
        except ClaimRejected as error:
            raise InputError(f"There is no network to export. {error}") from None
        if out is not None:
            verified.save_weights(out)
        return verified.model
    code, _ = model_for(claim, Sources(model, None, reference=reference, model_arguments=model_arguments))
    network = read_network(code, shapes_from=None if reference == "builtin" else reference)
    try:
        start = reference_of(code, claim.terms, reference, given_tensors(code, reference), claim.format)
        if foreign := foreign_network(claim, start):
            raise ClaimRejected(foreign + version_hints(claim))
        decoded = network.with_weights(claim.proof.decode(message_of(claim)[1], start)).module
    except MessageError as error:
        raise InputError(f"There is no network to export: {error}.") from None
    except (ClaimRejected, NoProof) as error:
        raise InputError(f"There is no network to export. {error}") from None
    if out is not None:
        write_weights(out, decoded, network.module)
    return decoded
