"""Train a large network briefly, certify it on all the examples, and verify the certificate in a fresh process.

python -m benchmarks.large DATA_FOLDER WORK_FOLDER --net grey_resnet18 --effort normal
"""

import argparse
from pathlib import Path

from safetensors.torch import save_file

import adlcert
from adlcert.certificate.claim import message_of
from adlcert.certificate.formats.files import read_claim
from adlcert.certificate.proofs.decoded.message import read
from benchmarks import nets, replay_nets
from benchmarks.datasets import load, save_arrays
from benchmarks.pretrained import certify_and_verify
from benchmarks.training import train

TRAINED_ON = 4096  # the search inside a large network starts afresh, so better weights would not lower the bound


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--net", default="grey_resnet18", help="a function of benchmarks/nets.py or replay_nets.py")
    parser.add_argument("--effort", default="normal")
    given = parser.parse_args()

    given.work.mkdir(exist_ok=True)
    weights, out = given.work / f"{given.net}.safetensors", given.work / f"{given.net}-{given.effort}.json"
    source = nets if hasattr(nets, given.net) else replay_nets
    model = adlcert.initialise(getattr(source, given.net)())
    if not weights.exists():
        x, y = (part[:TRAINED_ON] for part in load(given.folder))
        save_file(train(model, x, y, epochs=1, batch=64).state_dict(), weights)
    data = save_arrays(given.folder, "train", given.work)
    shared = ["--model", f"{source.__name__}:{given.net}", "--reference", "builtin", "--data", data]
    certify_and_verify(out, shared, "--weights", weights, "--effort", given.effort)
    found = read(message_of(read_claim(out.read_bytes()))[1], adlcert.snapshot(model))
    print("Widths:", ", ".join(f"{width.length} to {width.units * width.block}" for width in found.widths) or "whole")
    print("Coded:", ", ".join(name for name, part in found.parts.items() if part.spread))


if __name__ == "__main__":
    main()
