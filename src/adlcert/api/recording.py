"""What a call has read, and what a certificate records of how."""

import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import NamedTuple

from adlcert.api.sources import Sources
from adlcert.certificate.evidence import Evidence
from adlcert.certificate.formats.v2 import MOST_ARGUMENTS, ReadingOptions
from adlcert.certificate.sample import Sample
from adlcert.inputs.builtin import MOST_COLUMNS
from adlcert.inputs.data.labels import numbered
from adlcert.inputs.data.samples import layout_of
from adlcert.inputs.models.architecture import Model, read_keywords


class Read(NamedTuple):
    evidence: Evidence
    test: Sample | None
    options: ReadingOptions
    texts: Mapping[str, int] = {}  # the cells of a table that a built-in network reads, each with its kind


def recorded_reading(
    sources: Sources,
    evidence: Evidence,
    dropped: Iterable[str] | None,
    day_first: bool | None = None,
    model: Model | None = None,
) -> ReadingOptions:
    sample, options, arguments = evidence.sample, sources.data_options(evidence.sample.task), ""
    with suppress(TypeError):  # what is not JSON must be given again
        keywords = model.published.arguments if model and model.published else read_keywords(sources.model_arguments)
        arguments = json.dumps(keywords, sort_keys=True) if keywords else ""
    layout, types = layout_of(sample) if sample.hashes is None else (None, None)
    return ReadingOptions(
        label=",".join(options.label_names) or None,
        group=options.group_name,
        classes=None if sample.classes == numbered(len(sample.classes)) else list(sample.classes),
        drop=list(dropped or ()) or None,
        model_arguments=arguments if 0 < len(arguments) <= MOST_ARGUMENTS else None,
        columns=list(sample.features or ()) if 0 < len(sample.features or ()) <= MOST_COLUMNS else None,
        layout=layout,
        types=types,
        day_first=day_first,
        outputs="probabilities" if evidence.architecture.probabilities else "scores",
        preprocess=sources.preprocess is not None,
    )
