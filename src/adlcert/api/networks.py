"""The network that a certificate covers, without its data: decoded, or given and checked."""

import json
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from safetensors import SafetensorError, safe_open

from adlcert.api.reading import given_tensors, reference_of
from adlcert.api.sources import Sources
from adlcert.api.versions import version_hints
from adlcert.certificate.bits import MessageError
from adlcert.certificate.claim import covers_weights, foreign_network, message_of
from adlcert.certificate.formats.v2 import Claim
from adlcert.certificate.proofs.base import NoProof, with_threshold
from adlcert.certificate.state import State
from adlcert.errors import ClaimRejected, InputError
from adlcert.inputs.builtin import read_builtin_weights
from adlcert.inputs.model import read_weights
from adlcert.inputs.models.architecture import Model, own_state


def decoded_state(claim: Claim, code: Model, sources: Sources) -> State:
    try:
        given = given_tensors(code, sources.reference)
        start = reference_of(code, claim.terms, sources.reference, given, claim.format)
        if foreign := foreign_network(claim, start):
            raise ClaimRejected(foreign + version_hints(claim))
        goal, own = message_of(claim)
        return with_threshold(claim.proof.decode(own, start), goal.shift)
    except MessageError as error:
        raise InputError(f"There is no network: {error}.") from None
    except (ClaimRejected, NoProof) as error:
        raise InputError(f"There is no network. {error}") from None


def checked_state(claim: Claim, code: Model | None, sources: Sources) -> State:
    """The user's weights, which must be the certified ones. A built-in network has no `code`."""
    if code is not None:
        weights = read_weights(code, sources.weights)
    else:
        weights = None if sources.weights is None else read_builtin_weights(sources.weights)
    if weights is None:
        replaying = " `train --save` writes them, and `export --data` trains them again." if claim.proof.trains else ""
        raise InputError(f"A certificate holds no weights of the {claim.covers} network. Give --weights.{replaying}")
    if not covers_weights(claim, weights, own_state(code.module) if code else {}):
        raise InputError("The weights are not those of the certified network.")
    return weights


def saved_categories(weights: object) -> Sequence[str]:
    """What `--save` wrote beside a built-in network's tensors."""
    if isinstance(weights, str | os.PathLike):
        with suppress(SafetensorError), safe_open(Path(weights).expanduser(), "pt") as file:
            return json.loads((file.metadata() or {}).get("categories", "[]"))
    return ()
