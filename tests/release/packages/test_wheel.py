"""The wheel needs little of the system, and shares a process with anything."""

import os
import re
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

HERE = Path(__file__).parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
TOOLCHAIN = CACHE / "trivet/wheel-toolchain"
NEIGHBOURS = ["onnx", "onnxruntime", "torch", "triton"]

pytestmark = pytest.mark.usefixtures("model_files")


@pytest.fixture(scope="module")
def site(wheel, tmp_path_factory):
    """The wheel alone, installed. NumPy and the neighbours come from the tests' own environment."""
    folder = tmp_path_factory.mktemp("site")
    pip = [sys.executable, "-m", "pip"]
    subprocess.run([*pip, "install", "--no-deps", "--target", folder, wheel], check=True)
    return folder


@pytest.fixture
def command(site):
    return site / "trivet/bin/trivet"


def mapped_files(folder):
    return {Path(line) for line in (folder / "mapped.txt").read_text().splitlines()}


def test_its_name_and_size(wheel):
    assert wheel.name.endswith("-manylinux_2_28_x86_64.whl")
    assert wheel.stat().st_size < 100_000_000  # What PyPI takes.


def test_it_has_the_licences_of_what_it_holds(site):
    (folder,) = site.glob("*.dist-info/licenses")
    assert "Apache License" in (folder / "LICENSE").read_text()
    assert "LLVM Exceptions" in (folder / "bundled/llvmdev/llvm/LICENSE.TXT").read_text()
    packages = {"libbz2": "bzip2", "libcrypto": "openssl", "libzip": "libzip"}
    assert {file.name.partition("-")[0] for file in site.glob("trivet.libs/*")} == set(packages)
    for package in packages.values():
        assert any((folder / "bundled" / package).iterdir())


def test_it_takes_only_the_usual_libraries_from_the_system(command, site, run):
    printed = run(command, "compile", "model.onnx", "-o", "model.trivet", LD_DEBUG="files")
    loaded = {Path(path).resolve() for path in re.findall(r"calling init: (/\S+)", printed)}
    assert site / "trivet/lib/libtrivet_llvm.so" in loaded
    foreign = {re.split(r"[-.]", file.name)[0] for file in loaded if site not in file.parents}
    assert foreign <= {"ld", "libc", "libdl", "libgcc_s", "libm", "libpthread", "librt", "libz"}


def test_only_a_compile_loads_llvm(command, site, run, tmp_path):
    def mapped(model):
        run(sys.executable, HERE / "check_answer.py", model, PYTHONPATH=site)
        files = mapped_files(tmp_path)
        named = {file for file in files if re.match(r"lib.*(?i:llvm|lld|fmt|zip)", file.name)}
        assert all(site in file.parents for file in named), named
        return {file.name for file in files}

    assert "libtrivet_llvm.so" in mapped("model.onnx")
    run(command, "compile", "model.onnx", "-o", "model.trivet")
    assert "libtrivet_llvm.so" not in mapped("model.trivet")


def test_it_shows_only_its_own_symbols_and_folders(command, site, run):
    binaries = [command, *site.glob("trivet/**/*.so")]
    assert len(binaries) == 5
    for file in binaries:
        symbols = run("nm", "--dynamic", "--defined-only", "--just-symbols", file).split()
        assert [name for name in symbols if not re.search("trivet|PyInit_", name)] == []
        for folders in re.findall(r"PATH\).*\[(.*)\]", run("readelf", "--dynamic", file)):
            assert all(folder.startswith("$ORIGIN") for folder in folders.split(":"))


def test_it_runs_on_glibc_2_28(command, site, run, tmp_path):
    """Under that glibc's own loader, which is shown no folder of the system."""
    glibc = TOOLCHAIN / "x86_64-conda-linux-gnu/sysroot/lib64"
    folders = f"{glibc}:{TOOLCHAIN / 'lib'}"
    loader = [glibc / "ld-2.28.so", "--inhibit-cache", "--library-path", folders]

    run(*loader, command, "compile", "model.onnx", "-o", "model.trivet")
    run(*loader, command, "verify", "model.trivet", "-i", "inputs.npz", "--expect", "expected.npz")
    with_numpy = f"{site}:{sysconfig.get_path('platlib')}"
    python = TOOLCHAIN / "bin/python"
    run(*loader, python, HERE / "check_answer.py", "model.onnx", PYTHONPATH=with_numpy)
    assert (glibc / "libc-2.28.so").resolve() in mapped_files(tmp_path)


@pytest.mark.parametrize(
    "order", [["trivet", *NEIGHBOURS], [*reversed(NEIGHBOURS), "trivet"]], ids="-".join
)
def test_it_shares_a_process(order, site, run, tmp_path):
    variables = {"PYTHONPATH": site, "TRITON_CACHE_DIR": tmp_path / "triton"}
    run(sys.executable, HERE / "with_neighbours.py", *order, **variables)


def test_it_compiles_for_arm(command, run, tmp_path):
    run(command, "compile", "model.onnx", "--target", "cpu:neon", "-o", "arm.trivet")
    artifact = (tmp_path / "arm.trivet").read_bytes()
    header = artifact[artifact.index(b"\x7fELF") :]
    assert int.from_bytes(header[18:20], "little") == 183  # EM_AARCH64
    listing = run(command, "compile", "model.onnx", "--target", "cpu:neon", "--emit", "asm")
    assert re.search(r"fmla\s+v\d+\.4s", listing)


def test_errors_cross_its_libraries(command, site, run):
    """Each has its own libstdc++. These come from the runtime, the compiler and LLVM's module."""
    for call, error, words in (
        ("load('absent.trivet')", "FileNotFoundError", "absent.trivet"),
        ("compile('zoo:absent')", "InputError", "absent"),
        ("compile('model.onnx')", "FileNotFoundError", "check TMPDIR"),
    ):
        script = f"import trivet; trivet.{call}"
        printed = run(sys.executable, "-c", script, fails=True, PYTHONPATH=site, TMPDIR="absent")
        assert re.match(rf"\S*{error}: .*{words}", printed.splitlines()[-1])
    printed = run(command, "compile", "model.onnx", "-o", "out", fails=True, TMPDIR="absent")
    assert "check TMPDIR" in printed
