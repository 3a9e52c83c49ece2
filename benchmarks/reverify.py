"""Verify the certificates of benchmarks/certificates from the public data.

python -m benchmarks.reverify [--mnist FOLDER] [--fashion FOLDER] [--sst2 FOLDER] [--only PATTERN]

Those in `trained` are replayed, which takes as long as training did.
"""

import argparse
from pathlib import Path
from typing import Any

import adlcert
from adlcert.report.document import percent_up
from benchmarks import nets
from benchmarks.datasets import load
from benchmarks.replay_nets import NETWORKS
from benchmarks.train import MINILM

CERTIFICATES = Path(__file__).parent / "certificates"  # each is named DATA-NETWORK.json
MODELS: dict[str, Any] = vars(nets) | NETWORKS | {"builtin": None, "minilm": MINILM}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in "mnist", "fashion", "sst2":
        parser.add_argument(f"--{name}", type=Path)
    parser.add_argument("--only", default="*", help="such as 'trained/*-builtin.json'")
    given = parser.parse_args()
    count = 0
    for path in sorted(CERTIFICATES.glob("*.json")) + sorted(CERTIFICATES.glob("trained/*.json")):
        name, _, net = path.stem.partition("-")
        if (folder := vars(given)[name]) and path.match(given.only):
            verified = adlcert.verify(path, MODELS[net], folder / "sst2-train.tsv" if name == "sst2" else load(folder))
            if verified.claim.terms.extra_bits < len(nets.DESCRIPTIONS.get(net, "")):
                raise SystemExit(f"{path.name} does not pay for its architecture.")
            print(f"{path.relative_to(CERTIFICATES)}: verified, at most {percent_up(verified.bound)}", flush=True)
            count += 1
    if not count:
        raise SystemExit("No certificate matches the folders and the pattern that were given.")


if __name__ == "__main__":
    main()
