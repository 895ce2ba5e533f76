"""The example of Ray Serve."""

import re
import socket
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent


def test_serve_gathers_requests_into_batches(bytecode):
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    command = [sys.executable, HERE.parents[1] / "examples/ray_serve.py", "--port", str(port)]
    text = subprocess.run(
        command, stdout=subprocess.PIPE, text=True, timeout=900, check=True
    ).stdout
    assert "48 answers agree" in text
    assert max(map(int, re.findall(r"came in batches of (\d+)", text))) > 1
