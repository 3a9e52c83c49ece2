"""`adlcert train`, and then `adlcert verify` in a fresh process.

python -m benchmarks.train MNIST_FOLDER --net lenet --effort normal
"""

import argparse
import tempfile
from pathlib import Path

from adlcert.report.document import percent_up
from benchmarks.datasets import save_arrays
from benchmarks.measure import run_adlcert
from benchmarks.replay_nets import NETWORKS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--net", default="lenet", choices=NETWORKS)
    parser.add_argument("--effort", default="normal")
    parser.add_argument("--out", type=Path, help="where to keep the certificate")
    given = parser.parse_args()

    with tempfile.TemporaryDirectory() as scratch:
        data, test = (save_arrays(given.folder, split, Path(scratch)) for split in ("train", "test"))
        weights, out = Path(scratch, "weights.safetensors"), given.out or Path(scratch, "certificate.json")
        shared = ["--model", f"benchmarks.replay_nets:{given.net}", "--data", data]
        made = run_adlcert("train", *shared, "--effort", given.effort, "--test", test, "--out", out, "--save", weights)
        found = made.result
        print(f"{given.net}, {given.effort}: bound {percent_up(found['bound'])}")
        print(f"  {found['bits']} bits, {found['mistakes']} of {found['examples']} held examples wrong")
        print(f"  test error {found['hold_out'][0]['error']:.2%}", flush=True)
        checked = run_adlcert("verify", out, *shared, "--weights", weights)
    for name, run in [("train", made), ("verify", checked)]:
        print(f"  {name}: {run.seconds:.0f} s ({run.cpu_seconds:.0f} s of CPU), {run.peak_bytes / 1e9:.2f} GB")


if __name__ == "__main__":
    main()
