"""Verify each certificate of benchmarks/certificates from the public data and the built-in reference.

python -m benchmarks.reverify --mnist FOLDER --fashion FOLDER
"""

import argparse
from pathlib import Path

import adlcert
from adlcert.report.document import percent_up
from benchmarks import nets
from benchmarks.datasets import load

CERTIFICATES = Path(__file__).parent / "certificates"  # each is named DATA-NETWORK.json


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mnist", type=Path, required=True)
    parser.add_argument("--fashion", type=Path, required=True)
    for name, folder in vars(parser.parse_args()).items():
        data = load(folder)
        for path in sorted(CERTIFICATES.glob(f"{name}-*.json")):
            net = path.stem.partition("-")[2]
            verified = adlcert.verify(path, getattr(nets, net), data, reference="builtin")
            if verified.claim.terms.extra_bits < len(nets.DESCRIPTIONS.get(net, "")):
                raise SystemExit(f"{path.name} does not pay for its architecture.")
            print(f"{path.name}: verified, at most {percent_up(verified.bound)}")


if __name__ == "__main__":
    main()
