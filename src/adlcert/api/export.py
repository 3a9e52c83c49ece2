"""`export`: the network that a certificate's message decodes to."""

from typing import Any

from safetensors.torch import save
from torch import nn

from adlcert.api.outputs import Location, require_writable, write_whole
from adlcert.api.reading import Sources, given_tensors, model_for, reference_of, version_hints
from adlcert.api.results import Certificate, claim_of
from adlcert.certificate.bits import MessageError
from adlcert.certificate.claim import foreign_network, message_of
from adlcert.certificate.proofs.base import NoProof
from adlcert.certificate.state import tensors, unsaved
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
) -> nn.Module:
    """A new module, in eval mode, that holds the decoded weights. With `out`, they are also saved as safetensors.

    This decodes and does not verify. `model` is left as it was.
    """
    if out is not None:
        require_writable(out, [certificate, model, reference])
    claim = claim_of(certificate)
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


def write_weights(path: Location, module: nn.Module, as_built: nn.Module) -> None:
    """A tensor that state dicts leave out is written only if it matters; strict loading then fails, as it should."""
    held, built = tensors(module), tensors(as_built)
    changed = {name: held[name] for name in unsaved(module) if not held[name].equal(built[name])}
    write_whole(path, save({name: tensor.clone() for name, tensor in (module.state_dict() | changed).items()}))
