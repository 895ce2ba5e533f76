"""Puts the `trivet` program, which a wheel keeps beside its libraries, on the PATH."""

import os
import signal
import sys
from pathlib import Path


def main() -> None:
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and exec would keep that.
    os.execv(Path(__file__).parent / "bin" / "trivet", ["trivet", *sys.argv[1:]])
