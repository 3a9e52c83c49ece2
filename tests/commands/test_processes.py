"""The commands and the golden runs under `torchrun`. It is slow to start, so one launch runs them all."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
SHARED = "--model nets.py:mlp --data train.npz"
CERTIFY = f"certify {SHARED} --reference builtin --weights weights.safetensors --effort quick"
TRAIN = f"train {SHARED} --effort quick --epochs 6 --rate 0.03"
PROGRAM = f"""
import json, sys
sys.path.append({str(ROOT)!r})
from torch import distributed
from adlcert.cli import main
from adlcert.methods.decoded.hyperparameters import STEPS
from adlcert.certificate.processes import joined
from tests.replay.cases import EXAMPLES, fingerprints

STEPS["quick"] = 1000
for line in sys.argv[1:]:
    sys.argv = ["adlcert", *line.split(), "--json"]
    try:
        main()
    except SystemExit as stop:
        if stop.code:
            raise
    distributed.barrier()  # the next command may read what the first process writes
processes = joined(True, EXAMPLES)
found = fingerprints(processes=processes)
if processes.rank == 0:
    print(json.dumps(found))
"""


def torchrun(*lines):
    """The JSON that two processes print for each line, and then for the golden runs."""
    with socket.socket() as spare:
        spare.bind(("127.0.0.1", 0))
        port = spare.getsockname()[1]
    Path("program.py").write_text(PROGRAM)
    launch = f"-m torch.distributed.run --nproc-per-node 2 --master-addr 127.0.0.1 --master-port {port} program.py"
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    printed = subprocess.check_output([sys.executable, *launch.split(), *lines], env=environment, timeout=240)
    return map(json.loads, printed.splitlines())


def test_two_processes_train_count_and_verify_as_one_does(run):
    alone = json.loads(run(f"{TRAIN} --out alone.json --json")[1])
    trained, replayed, searched, counted, golden = torchrun(
        f"{TRAIN} --out shared.json",
        f"verify alone.json {SHARED}",
        f"{CERTIFY} --out c.json",
        f"verify c.json {SHARED}",
    )
    assert golden == json.loads((ROOT / "tests/replay/golden.json").read_text())
    assert trained == alone
    assert Path("shared.json").read_bytes() == Path("alone.json").read_bytes()
    assert replayed["verified"]
    assert searched["examples"] == 400
    assert searched["bound"] < 0.35
    assert counted == json.loads(run(f"verify c.json {SHARED} --json")[1])
