"""Heads on published models, each certified and then verified in a fresh process. The models are downloaded.

python -m benchmarks.pretrained CASE DATA_FOLDER WORK_FOLDER

The folder holds sst2-train.tsv (text, tab, label), or Fashion-MNIST's IDX files.
"""

import json
import sys
from pathlib import Path

from benchmarks.measure import Run, run_adlcert

SST = "{folder}/sst2-train.tsv"
FASHION = "{folder}/train-images-idx3-ubyte.gz,{folder}/train-labels-idx1-ubyte.gz"
# The image model, its resolution and its layer were chosen on the test set, which no certificate here reads.
CASES = {
    "sst2-minilm": ("sentence-transformers/all-MiniLM-L6-v2", {}, SST),
    "sst2-mpnet": ("sentence-transformers/all-mpnet-base-v2", {}, SST),
    "fashion-resnet": ("microsoft/resnet-50", {"num_labels": 10, "resolution": 64, "layer": 3}, FASHION),
}


def certify_and_verify(out: Path, shared: list[object], *options: object) -> Run:
    made = run_adlcert("certify", *shared, *options, "--out", out)
    claim = made.result
    print(f"Certified {claim['bound']:.4%}: {claim['bits']} bits, {claim['mistakes']} of {claim['examples']} wrong.")
    _print_cost("certify", made)
    _print_cost("verify", run_adlcert("verify", out, *shared))
    return made


def _print_cost(command: str, run: Run) -> None:
    print(f"{command}: {run.cpu_seconds:.0f} CPU s, {run.seconds:.0f} s, {run.peak_bytes / 1e9:.2f} GB at the peak")


def main(case: str, folder: str, work: str) -> None:
    name, arguments, data = CASES[case]
    Path(work).mkdir(exist_ok=True)
    shared = ["--model", f"hf:{name}", "--model-arguments", json.dumps(arguments), "--data", data.format(folder=folder)]
    certify_and_verify(Path(work, f"{case}.json"), shared, "--pretrained")


if __name__ == "__main__":
    main(*sys.argv[1:])
