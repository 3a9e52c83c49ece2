"""Train a network the ordinary way, certify it, and verify the certificate in a fresh process.

python -m benchmarks.certify MNIST_FOLDER --net lenet --effort normal
"""

import argparse
import tempfile
from pathlib import Path

from safetensors.torch import save_file

import adlcert
from adlcert.report.document import percent_up
from benchmarks import nets
from benchmarks.datasets import load, save_arrays
from benchmarks.measure import run_adlcert
from benchmarks.training import train


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--net", default="lenet", help="builtin, or a function of benchmarks/nets.py")
    parser.add_argument("--effort", default="normal")
    parser.add_argument("--no-reference", action="store_true", help="in place of the built-in one")
    parser.add_argument("--unlabeled", action="store_true", help="cover the original, through the test images")
    parser.add_argument("--out", type=Path, help="where to keep the certificate")
    given = parser.parse_args()

    with tempfile.TemporaryDirectory() as scratch:
        data, test = (save_arrays(given.folder, split, Path(scratch)) for split in ("train", "test"))
        weights, out = Path(scratch, "weights.safetensors"), given.out or Path(scratch, "certificate.json")
        shared, original = ["--data", data], []
        if given.net != "builtin":
            model = train(adlcert.initialise(getattr(nets, given.net)()), *load(given.folder))
            save_file(model.state_dict(), weights)
            shared += [
                "--model",
                f"benchmarks.nets:{given.net}",
                *["--reference", "builtin"] * (not given.no_reference),
            ]
            original = ["--weights", weights, *["--unlabeled", test] * given.unlabeled]
        chosen = ["--effort", given.effort, "--extra-bits", len(nets.DESCRIPTIONS.get(given.net, ""))]
        made = run_adlcert("certify", *shared, *original, *chosen, "--test", test, "--out", out)
        checked = run_adlcert("verify", out, *shared, *original * given.unlabeled)

    found = made.result
    print(f"{given.net}, {given.effort}: bound {percent_up(found['bound'])} on the {found['covers']} network")
    print(
        f"  {found['bits']} + {found['terms']['extra_bits']} bits, {found['mistakes']} mistakes",
        found.get("unlabeled", ""),
    )
    for held in found["hold_out"]:
        print(f"  {held['network']}: test error {held['error']:.2%}, hold-out bound {percent_up(held['bound'])}")
    for name, run in [("certify", made), ("verify", checked)]:
        print(f"  {name}: {run.seconds:.0f} s ({run.cpu_seconds:.0f} s of CPU), {run.peak_bytes / 1e9:.2f} GB")


if __name__ == "__main__":
    main()
