"""`adlcert train`, and then `adlcert verify` in a fresh process.

python -m benchmarks.train DATA_FOLDER [--net lenet|minilm] [--effort normal]
"""

import argparse
import tempfile
from pathlib import Path

from adlcert.report.document import percent_up
from benchmarks.datasets import save_arrays
from benchmarks.measure import Run, run_adlcert
from benchmarks.replay_nets import NETWORKS

MINILM = "hf:sentence-transformers/all-MiniLM-L6-v2"


def sources(net: str, folder: Path, scratch: Path) -> tuple[list[object], Path]:
    """The options that name the model and the data, and the test data."""
    if net == "minilm":
        return ["--model", MINILM, "--data", folder / "sst2-train.tsv"], folder / "sst2-test.tsv"
    data, test = (save_arrays(folder, split, scratch) for split in ("train", "test"))
    return ["--data", data, *([] if net == "builtin" else ["--model", f"benchmarks.replay_nets:{net}"])], test


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--net", default="builtin", choices=["builtin", "minilm", *NETWORKS])
    parser.add_argument("--effort", default="normal")
    parser.add_argument("--epochs", help="in place of those that the effort affords")
    parser.add_argument("--out", type=Path, help="where to keep the certificate")
    given = parser.parse_args()

    with tempfile.TemporaryDirectory() as scratch:
        shared, test = sources(given.net, given.folder, Path(scratch))
        weights, out = Path(scratch, "weights.safetensors"), given.out or Path(scratch, "certificate.json")
        chosen = ["--effort", given.effort, *(["--pretrained"] if given.net == "minilm" else [])]
        chosen += ["--epochs", given.epochs] if given.epochs else []
        made = run_adlcert("train", *shared, *chosen, "--test", test, "--out", out, "--save", weights)
        found = made.result
        print(f"{given.net}, {given.effort}: bound {percent_up(found['bound'])}")
        print(f"  {found['bits']} bits, {found['mistakes']} of {found['examples']} held examples wrong")
        print(f"  test error {found['hold_out'][0]['error']:.2%}")
        show("train", made)
        show("verify", run_adlcert("verify", out, *shared, "--weights", weights))


def show(name: str, run: Run) -> None:
    print(f"  {name}: {run.seconds:.0f} s ({run.cpu_seconds:.0f} s of CPU), {run.peak_bytes / 1e9:.2f} GB", flush=True)


if __name__ == "__main__":
    main()
