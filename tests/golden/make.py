"""How the golden certificates were made: `python -m tests.golden.make`.

They stand for certificates that users hold, which every later release must accept. So this writes only the files
that are missing. If a golden test fails, mend the code; a new format gets new files beside these.

Only adlcert 0.2.0 writes format 1. Those files came from the same calls and the same handmade descriptions.
"""

import json
from dataclasses import replace
from datetime import date, timedelta
from functools import cache

import numpy as np

import adlcert
from adlcert.api.reading import read_for_author
from adlcert.api.sources import Sources
from adlcert.certificate.claim import issue
from adlcert.certificate.fields import Terms
from adlcert.certificate.formats.files import write_claim
from adlcert.certificate.proofs.decoded.message import Anchor, Description, Part, Spread, write
from adlcert.certificate.proofs.decoded.proof import DecodedProof
from adlcert.certificate.proofs.estimator.header import Header, write_header
from adlcert.certificate.proofs.estimator.proof import EstimatorProof
from adlcert.certificate.reference import reference_for
from adlcert.certificate.state import tensors
from tests.golden.cases import CASES, DECODED, DIGITS, ERF, FOLDER, PIXELS, TABLE, VISITS

PINS = FOLDER / "pinned_weights.json"
PATH = tuple((5 * n * n + 3 * n + n // 7) % 16 for n in range(23))
HANDMADE = {
    "one_bit": (Description({}), {"pretrained": True}),
    "grids": (
        Description(
            {
                "0.weight": Part(Anchor.RANDOM, -2, Spread(4, (3, 3), -3, (2, 0, -3, 1, 2))),
                "1.bias": Part(Anchor.ZERO, 0, Spread(6, (1, 1), -9, (-1, 0, 0, 0, 0))),
                "1.running_mean": Part(Anchor.IDENTITY, -11),
                "1.running_var": Part(Anchor.REFERENCE, -5),
                "5.weight": Part(Anchor.IDENTITY, 1, Spread(9, (3, 2), -6, (-2, 3, 1, -4, -1))),
            },
            PATH,
        ),
        {"tried": 3},
    ),
    "anchors": (
        Description(
            {
                "Out.weight": Part(Anchor.REFERENCE, 6, Spread(1, (2, 3), -8, (0, 0, 1, 1, -2))),
                "again.weight": Part(Anchor.IDENTITY, 0, Spread(5, (1, 1), -7, (1, -1, 0, 0, 0))),
                "embed.weight": Part(Anchor.REFERENCE, -1, Spread(12, (3, 1), -14, (3, 0, -1, 0, 1))),
                "line.weight": Part(Anchor.RANDOM, 2, Spread(4, (1, 4), -10, (-1, 2, 2, -3, 0))),
                "ramp": Part(Anchor.LISTED, -9, Spread(2, (1, 1), -12, (1, 0, 0, 0, 0)), (0, 1, -1, 4, -5, 2)),
                "température": Part(Anchor.IDENTITY, 5, Spread(1, (1, 1), -20)),
            },
            PATH[:5],
        ),
        {"extra_bits": 12},
    ),
    "no_path": (
        Description(
            {
                "Out.weight": Part(Anchor.LISTED, -4, None, (3, -3, 0, 2, -1, 1)),
                "again.weight": Part(Anchor.IDENTITY, 2),
                "embed.weight": Part(Anchor.RANDOM, 3),
                "line.weight": Part(Anchor.RANDOM),
                "norm.bias": Part(Anchor.ZERO),
                "rnn.weight_ih_l0": Part(Anchor.IDENTITY),
                "température": Part(Anchor.LISTED, 0, None, (-1,)),
            }
        ),
        {},
    ),
}
HEADER = Header(
    moving=tuple(ERF), threshold=32, scales=(-28, -48), grid=(2, 3), tilts=(1, -2, 1), output=(-56, -48, 33)
)
CONSTANTS = {"order": True, "ramp": True, "shifts.0": False}
HANDMADE |= {
    "format2/constants": (HANDMADE["anchors"][0], {"tried": 3, "extra_bits": 5, "instance_bits": 7}),
    "format2/unchanged": HANDMADE["one_bit"],
}


def handmade(case, description, terms):
    given = case.arguments()
    sources = Sources(case.model, given["data"], reference=given.get("reference"), preprocess=case.preprocess)
    evidence, _, reading, _ = read_for_author(sources, Terms(**terms), DecodedProof)
    if evidence.terms.constants:  # an author would take them all from the code
        terms = evidence.terms.model_copy(update={"constants": CONSTANTS})
        reference = reference_for(terms, evidence.architecture.module, evidence.origin, None)
        evidence = replace(evidence, terms=terms, reference=reference)
    return issue(DecodedProof(), write(description, evidence.reference), evidence, 0.05, reading=reading)[0]


def estimated(case, header):
    sources = Sources(case.model, (case.inputs, case.labels), weights=case.arguments()["weights"])
    evidence, _, reading, _ = read_for_author(sources, Terms(), EstimatorProof)
    draft = EstimatorProof(nats=0, loss=0, draws=16)
    return issue(draft, write_header(header, evidence.reference), evidence, 0.05, reading=reading)[0]


def made(case):
    if case.name == "format2/erf":
        return estimated(case, HEADER)
    if case.name in HANDMADE:
        return handmade(case, *HANDMADE[case.name])
    if case.command == "extend":
        return adlcert.extend(CASES[case.extends].path, **case.arguments()).claim
    effort = {} if case.command == "holdout" else {"effort": "quick"}
    return getattr(adlcert, case.command)(**case.arguments(), **case.authors, **effort).claim


def table():
    """The ink in each row of some digits. The labels' column has neither a usual name nor the usual place."""
    names = {0: "zero", 4: "four", 7: "seven"}
    rows = [["digit", *(f"row{n}" for n in range(8))]]
    for pixels, digit in zip(PIXELS[:800], DIGITS[:800], strict=True):
        if digit in names:
            rows.append([names[digit], *map(str, pixels.reshape(8, 8).sum(1))])
    return "".join(",".join(row) + "\n" for row in rows)


def visits():
    """Made-up patients with one to three rows each, and with numbers, dates, texts and gaps."""
    rng, rows = np.random.default_rng(0), [["patient", "dose", "nurse", "day", "ward", "outcome"]]
    for patient in range(140):
        frailty = rng.normal()
        for _ in range(rng.integers(1, 4)):
            dose, ward = rng.normal(), rng.choice(["East", "west", " WEST", "Süd", "NA", f"w{rng.integers(99)}"])
            outcome = ["home", "stay", "transfer"][np.digitize(dose + frailty / 3 + (ward == "East"), [0, 1.2])]
            day, shown = date(2020, 1, 1) + timedelta(int(rng.integers(900))), f"{20 + 4 * dose:.1f}"
            rows.append([f"p{patient}", shown * (rng.random() > 0.05), str(rng.integers(9)), str(day), ward, outcome])
    return "".join(",".join(row) + "\n" for row in rows)


def pins(weights):
    """Of each tensor: its first entry, its last, and a sum that depends on every entry and its place."""
    flat = {name: np.asarray(values, np.float64).ravel() for name, values in weights.items()}
    return {name: [x[0], x[-1], x @ np.cos(np.arange(len(x)))] for name, x in flat.items() if len(x)}


@cache
def verdict(name):
    return adlcert.verify(CASES[name].path, **CASES[name].arguments())


def exported(case):
    module = adlcert.export(case.path, case.model, reference=case.arguments().get("reference"))
    return {name: tensor.detach().numpy() for name, tensor in tensors(module).items()}


if __name__ == "__main__":
    TABLE.parent.mkdir(exist_ok=True)
    for path, text in (TABLE, table()), (VISITS, visits()):
        if not path.exists():
            path.write_text(text, "utf-8")
    for case in CASES.values():
        if case.format == 2 and not case.path.exists():
            case.path.write_bytes(write_claim(made(case)))
    pinned = json.loads(PINS.read_text())
    pinned |= {name: pins(exported(case)) for name, case in DECODED.items() if name not in pinned}
    PINS.write_text("{\n" + ",\n".join(f'"{name}": {json.dumps(each)}' for name, each in pinned.items()) + "\n}\n")
