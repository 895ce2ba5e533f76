"""Runs the model that it is given on inputs.npz, and compares with expected.npz.

It writes the files that the process has mapped by then to mapped.txt.
"""

import sys
from pathlib import Path

import numpy as np

import trivet

path = sys.argv[1]
model = trivet.load(path) if path.endswith(".trivet") else trivet.compile(path)
answer = model(**np.load("inputs.npz"))
np.testing.assert_allclose(answer, np.load("expected.npz")["x2"], rtol=1e-4, atol=1e-7)

lines = Path("/proc/self/maps").read_text().splitlines()
Path("mapped.txt").write_text("\n".join(line[line.index("/") :] for line in lines if "/" in line))
