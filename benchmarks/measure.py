"""Running adlcert as a user does, in a fresh process."""

import json
import os
import subprocess
import sys
import time
from typing import Any, NamedTuple


class Run(NamedTuple):
    result: dict[str, Any]
    seconds: float
    peak_bytes: int
    cpu_seconds: float


def run_adlcert(*arguments: object) -> Run:
    """Through a small process in between, because a child's peak memory starts at its parent's."""
    measured = subprocess.run([sys.executable, __file__, *map(str, arguments)], stdout=subprocess.PIPE, check=True)
    return Run(*json.loads(measured.stdout))


def _measure(arguments: list[str]) -> Run:
    command = [sys.executable, "-m", "adlcert", *arguments, "--json"]
    started = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{' '.join(command)} failed. {output.decode()}")
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return Run(json.loads(output), time.perf_counter() - started, peak, usage.ru_utime + usage.ru_stime)


if __name__ == "__main__":
    print(json.dumps(_measure(sys.argv[1:])))
