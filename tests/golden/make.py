"""How the golden certificates were made: `python -m tests.golden.make`.

They stand for certificates that users hold, which every later release must accept. So this writes only the files
that are missing. If a golden test fails, mend the code; a new format gets new files beside these.
"""

import json

import numpy as np

import adlcert
from adlcert.api.reading import Sources, read_for_author
from adlcert.certificate.claim import issue
from adlcert.certificate.fields import Terms
from adlcert.certificate.formats.files import write_claim
from adlcert.certificate.proofs.decoded.message import Anchor, Description, Part, Spread, write
from adlcert.certificate.proofs.decoded.proof import DecodedProof
from adlcert.certificate.state import tensors
from tests.golden.cases import CASES, FOLDER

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


def handmade(case, description, terms):
    sources = Sources(case.model, (case.inputs, case.labels), reference=case.arguments()["reference"])
    evidence = read_for_author(sources, Terms(**terms), DecodedProof).evidence
    return issue(DecodedProof(), write(description, evidence.reference), evidence, 0.05)[0]


def pins(weights):
    """Of each tensor: its first entry, its last, and a sum that depends on every entry and its place."""
    flat = {name: np.asarray(values, np.float64).ravel() for name, values in weights.items()}
    return {name: [x[0], x[-1], x @ np.cos(np.arange(len(x)))] for name, x in flat.items() if len(x)}


def exported(case):
    module = adlcert.export(case.path, case.model, reference=case.arguments()["reference"])
    return {name: tensor.detach().numpy() for name, tensor in tensors(module).items()}


if __name__ == "__main__":
    pinned = json.loads(PINS.read_text()) if PINS.exists() else {}
    for case in CASES.values():
        if case.path.exists():
            continue
        if case.name in HANDMADE:
            claim = handmade(case, *HANDMADE[case.name])
        else:
            claim = adlcert.certify(**case.arguments(), effort="quick").claim
        case.path.write_bytes(write_claim(claim))
        pinned[case.name] = pins(exported(case))
    PINS.write_text("{\n" + ",\n".join(f'"{name}": {json.dumps(each)}' for name, each in pinned.items()) + "\n}\n")
