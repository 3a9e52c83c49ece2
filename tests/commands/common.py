"""Running the command line."""

import json
import os
import socket
import subprocess
import sys


def torchrun(line):
    """The JSON that two processes print."""
    with socket.socket() as spare:
        spare.bind(("127.0.0.1", 0))
        port = spare.getsockname()[1]
    launch = f"-m torch.distributed.run --nproc-per-node 2 --master-addr 127.0.0.1 --master-port {port} -m adlcert"
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    command = [sys.executable, *launch.split(), *line.split(), "--json"]
    return json.loads(subprocess.check_output(command, env=environment, timeout=240))
