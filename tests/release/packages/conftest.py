import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import small_models

ROOT = Path(__file__).parents[3]


@pytest.fixture(scope="session")
def dist(tmp_path_factory):
    """What `make wheel` writes."""
    folder = tmp_path_factory.mktemp("dist")
    script = ROOT / "scripts/build_wheel.py"
    subprocess.run([sys.executable, script, "--output", folder], check=True)
    return folder


@pytest.fixture(scope="session")
def wheel(dist):
    (file,) = dist.glob("*.whl")
    return file


@pytest.fixture
def model_files(tmp_path):
    """model.onnx, with inputs.npz and ONNX Runtime's answer in expected.npz."""
    model = small_models.layers(2).SerializeToString()
    inputs = {"x0": small_models.normal(5, 200, seed=1)}
    (expected,) = onnxruntime.InferenceSession(model).run(None, inputs)
    (tmp_path / "model.onnx").write_bytes(model)
    np.savez_compressed(tmp_path / "inputs.npz", **inputs)
    np.savez(tmp_path / "expected.npz", x2=expected)


@pytest.fixture
def run(tmp_path):
    """Runs a command away from the checkout, checks how it ends, and gives what it printed."""
    inherited = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}

    def run(*command, fails=False, **variables):
        result = subprocess.run(
            command,
            cwd=tmp_path,
            env=inherited | variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        assert (result.returncode != 0) == fails, result.stdout
        return result.stdout

    return run
