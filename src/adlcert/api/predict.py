"""`predict`: the certified network's answers on new data."""

import csv
import io
from collections.abc import Callable
from dataclasses import replace
from math import prod
from typing import Any

import torch

from adlcert.api.networks import checked_state, decoded_state
from adlcert.api.outputs import Location, require_writable, write_whole
from adlcert.api.reading import model_for
from adlcert.api.results import Certificate, claim_of
from adlcert.api.sources import Sources, device_named, require_no_architecture
from adlcert.certificate.builtin.networks import network_of
from adlcert.certificate.formats.v2 import Claim
from adlcert.certificate.network import full_precision
from adlcert.certificate.state import State, tensors
from adlcert.errors import InputError
from adlcert.inputs.code import isolated
from adlcert.inputs.data.examples import Array
from adlcert.inputs.data.labels import as_labels, numbered
from adlcert.inputs.data.samples import require_layout
from adlcert.inputs.prepared import read_new
from adlcert.inputs.task import DataOptions, Task, read_inputs


@isolated()
def predict(
    certificate: Certificate | Location,
    data: Any,
    *,
    weights: Any = None,
    model: Any = None,
    reference: Any = None,
    out: Location | None = None,
    device: str = "auto",
    model_arguments: dict[str, Any] | str | None = None,
    preprocess: str | Callable[[Any], Any] | None = None,
) -> Array:
    """Your own labels for `data`, in its order, prepared as the claim assumes. With `out`, also a CSV file of them.

    The result of `train`, `certify` or `verify` needs nothing more. A certificate's file needs the `model`, unless that
    is built in, and the `weights`, unless its message decodes to them. This does not verify.
    """
    claim, state = claim_of(certificate), None
    sources = Sources(
        model, data, weights=weights, reference=reference, model_arguments=model_arguments, preprocess=preprocess
    )
    if out is not None:
        require_writable(out, [certificate, *sources.files()])
    if isinstance(certificate, Certificate) and certificate.call.findings and weights is None:
        earlier = {name: certificate.call.arguments[name] for name in ("model", "model_arguments", "preprocess")}
        sources = replace(sources, **{name: value for name, value in earlier.items() if getattr(sources, name) is None})
        state = tensors(certificate.network().module)
    network, sample, examples = (_builtin if claim.proof.builds else _own)(claim, sources, state)
    network = network.with_weights(tensors(network.module), device_named(device))
    with full_precision():
        scores = [network.scores(inputs).cpu() for inputs, _ in sample.batches()]
    if (undefined := torch.cat([batch.isnan().any(1) for batch in scores])).any():
        raise InputError(f"The network's scores for example {int(undefined.byte().argmax())} are not numbers.")
    classes = claim.reading.classes or numbered(scores[0].shape[1])
    answers = torch.cat([batch.argmax(1) for batch in scores]).numpy()
    if out is not None:
        columns = ({"file": examples.files} if examples.files else {}) | {"prediction": [classes[n] for n in answers]}
        csv.writer(text := io.StringIO(), lineterminator="\n").writerows(
            [columns, *zip(*columns.values(), strict=True)]
        )
        write_whole(out, text.getvalue().encode(errors="surrogateescape"))
    return as_labels(classes)[answers]


def _builtin(claim: Claim, sources: Sources, state: State | None) -> Task:
    require_no_architecture(sources)
    network = network_of(state or checked_state(claim, None, sources))
    examples, sample = read_new(sources.data, claim.reading, network.module)
    return Task(network, sample, examples)


def _own(claim: Claim, sources: Sources, state: State | None) -> Task:
    reading = claim.reading
    if reading.preprocess is not None and reading.preprocess != (sources.preprocess is not None):
        how = "with" if reading.preprocess else "without"
        raise InputError(f"This certificate was made {how} --preprocess, and so must predictions be.")
    code, _ = model_for(claim, sources)
    code = replace(code, features=tuple(reading.columns or ()) or code.features)
    shape = None if reading.preprocess else (reading.layout or {}).get("input")
    options = DataOptions(reading.label, None, sources.preprocess, reading.drop)
    network, sample, examples = read_inputs(code, sources.data, options, prod(shape) if shape else None)
    require_layout(sample, reading, "data")
    state = state or (decoded_state if claim.covers == "decoded" else checked_state)(claim, code, sources)
    return Task(network.with_weights(state), sample, examples)
