"""Each way to install Trivet, in a new environment. Those from source build everything."""

import os
import venv
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]
CHECK_ANSWER = Path(__file__).with_name("check_answer.py")


@pytest.fixture
def programs(tmp_path):
    venv.create(tmp_path / "venv", with_pip=True)
    return tmp_path / "venv/bin"


@pytest.fixture
def install(run, programs, tmp_path):
    """With the compile commands of the `default` preset, so that ccache has most of the objects."""
    settings = ["--config-settings=build-dir=build/pip"]
    settings += ["--config-settings=cmake.define.TRIVET_WERROR=ON"]
    cached = {"TMPDIR": tmp_path, "CCACHE_BASEDIR": tmp_path, "CCACHE_NOHASHDIR": "1"}
    cached |= {"CMAKE_CXX_COMPILER_LAUNCHER": "ccache", "CXX": os.environ.get("CXX", "c++")}
    return lambda source: run(programs / "pip", "install", source, *settings, **cached)


@pytest.fixture(params=["wheel", "sdist", "git"])
def source(request):
    if request.param == "git":
        return f"git+{ROOT.as_uri()}"  # The last commit, without later edits.
    pattern = "*.whl" if request.param == "wheel" else "*.tar.gz"
    (file,) = request.getfixturevalue("dist").glob(pattern)
    return file


@pytest.mark.usefixtures("model_files")
def test_the_package_and_the_commands(source, install, programs, run, tmp_path):
    assert "Successfully installed" in install(source)

    run(programs / "trivet", "compile", "model.onnx", "-o", "model.trivet")
    run(
        programs / "trivet",
        "verify",
        "model.trivet",
        "-i",
        "inputs.npz",
        "--expect",
        "expected.npz",
    )
    run(programs / "python", CHECK_ANSWER, "model.trivet")
    run(programs / "python", CHECK_ANSWER, "model.onnx")
    script = "import trivet; print(trivet.compile('zoo:mlp'))"
    assert "<trivet.Model" in run(programs / "python", "-c", script)
    assert "--vs" in run(programs / "trivet-compare", "--help")

    package = next(tmp_path.glob("venv/lib/*/site-packages/trivet"))
    assert all((package / name).is_file() for name in ("py.typed", "_core/__init__.pyi"))
    libraries = {file.name for file in package.glob("lib/lib*")}
    assert libraries == {"libtrivet_runtime.so", "libtrivet.so", "libtrivet_llvm.so"}


def test_the_cuda_extra(wheel, programs, run, tmp_path):
    # These hide a toolkit's NVRTC.
    no_toolkit = {"CUDA_HOME": tmp_path, "LD_LIBRARY_PATH": tmp_path}
    for version in (12, 13):
        (tmp_path / f"libnvrtc.so.{version}").touch()
    for_a_gpu = [programs / "trivet", "compile", "zoo:mlp", "--target", "cuda:sm_80", "-o", "gpu"]

    run(programs / "pip", "install", wheel)
    assert 'install "trivet[cuda]"' in run(*for_a_gpu, fails=True, **no_toolkit)
    run(programs / "pip", "install", f"{wheel}[cuda]")
    run(*for_a_gpu, **no_toolkit)


def test_without_llvm_it_says_what_to_install(programs, run):
    hide_llvm = "--config-settings=cmake.define.CMAKE_DISABLE_FIND_PACKAGE_LLVM=ON"
    printed = run(programs / "pip", "install", ROOT, hide_llvm, fails=True)
    assert "sudo apt-get install llvm-22-dev liblld-22-dev" in printed
