"""`pip install .` into a new environment. This builds everything, so it is slow."""

import os
import subprocess
import venv
from pathlib import Path

import pytest
import tomllib

ROOT = Path(__file__).parents[2]


@pytest.fixture
def run(tmp_path):
    """Runs a command of a new environment, away from the checkout."""
    venv.create(tmp_path, with_pip=True)
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    # These hide a toolkit's NVRTC.
    environment["CUDA_HOME"] = environment["LD_LIBRARY_PATH"] = str(tmp_path)
    for version in (12, 13):
        (tmp_path / f"libnvrtc.so.{version}").touch()
    return lambda command, *args: subprocess.run(
        [tmp_path / "bin" / command, *args],
        cwd=tmp_path,
        env=environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def test_the_package_and_the_commands(run, tmp_path):
    script = "import trivet; print(trivet.compile('zoo:mlp'), trivet.load('mlp.trivet'))"
    for command, words in (
        (["pip", "install", ROOT], "Successfully installed"),
        (["trivet", "compile", "zoo:mlp", "-o", "mlp.trivet"], ""),
        (["python", "-c", script], "<trivet.Model"),
        (["trivet-compare", "--help"], "--vs"),
    ):
        result = run(*command)
        assert result.returncode == 0, result.stdout
        assert words in result.stdout

    package = next(tmp_path.glob("lib/*/site-packages/trivet"))
    assert {"py.typed", "_core.pyi"} <= {file.name for file in package.iterdir()}
    libraries = {file.name for file in package.glob("lib/*.so")}
    assert libraries == {"libtrivet_runtime.so", "libtrivet.so", "libtrivet_llvm.so"}

    for_a_card = ["trivet", "compile", "zoo:mlp", "--target", "cuda:sm_80", "-o", "card.trivet"]
    assert 'install "trivet[cuda]"' in run(*for_a_card).stdout
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert run("pip", "install", *extras["optional-dependencies"]["cuda"]).returncode == 0
    assert run(*for_a_card).returncode == 0


def test_without_llvm_it_says_what_to_install(run):
    hide_llvm = "--config-settings=cmake.define.CMAKE_DISABLE_FIND_PACKAGE_LLVM=ON"
    result = run("pip", "install", ROOT, hide_llvm)
    assert result.returncode != 0
    assert "sudo apt-get install llvm-22-dev liblld-22-dev" in result.stdout
