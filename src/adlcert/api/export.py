"""`export`: the network that a certificate's message decodes to."""

from typing import Any

from safetensors.torch import save
from torch import nn

from adlcert.api.outputs import Location, require_writable, write_whole
from adlcert.api.results import Certificate, claim_of
from adlcert.api.subject import read_reference
from adlcert.certificate import fingerprints
from adlcert.certificate.bits import MessageError, from_hex
from adlcert.certificate.claim import foreign_reference
from adlcert.certificate.proofs.decoded.decoder import decode
from adlcert.certificate.reference import unsaved
from adlcert.errors import InputError
from adlcert.inputs.code import isolated
from adlcert.inputs.model import read_model, read_network
from adlcert.inputs.models.architecture import own_state


@isolated()
def export(
    certificate: Certificate | Location,
    model: Any,
    *,
    reference: Any = None,
    out: Location | None = None,
    model_arguments: dict[str, Any] | str | None = None,
) -> nn.Module:
    """A new module, in eval mode, that holds the decoded weights. With `out`, they are also saved as safetensors.

    This decodes and does not verify. `model` is left as it was.
    """
    if out is not None:
        require_writable(out, [certificate, model, reference])
    claim, architecture = claim_of(certificate), read_model(model, model_arguments, has_reference=reference is not None)
    if claim.estimator:
        raise InputError(
            "There is no network to export: this certificate was made with --method estimator, and covers your own "
            "weights as they are. Deploy those."
        )
    network = read_network(architecture, shapes_from=None if reference is None or reference == "builtin" else reference)
    start = read_reference(reference, architecture, claim.terms.unsaved).state
    if foreign := foreign_reference(claim, start):
        raise InputError(foreign)
    try:
        message = from_hex(claim.message, claim.bits)
        if fingerprints.of_message(message) != claim.fingerprints.message:
            raise MessageError("the message does not match its fingerprint")
        state = decode(message, start)
    except MessageError as error:
        raise InputError(f"There is no network to export: {error}.") from None
    decoded = network.with_weights(state).module
    if out is not None:
        # A tensor that state dicts leave out is written only if it matters; strict loading then fails, as it should.
        built = own_state(network.module)
        changed = {name: state[name] for name in unsaved(decoded) if not state[name].equal(built[name])}
        write_whole(out, save({name: tensor.clone() for name, tensor in (decoded.state_dict() | changed).items()}))
    return decoded
