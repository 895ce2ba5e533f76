"""Machines of many kinds: their GPUs, their drivers and their versions of NVRTC."""

import os
import shutil
import sysconfig
from pathlib import Path

import pytest
from gpus import command, needs_llvm, needs_mock, run_script
from small_models import model, normal

pytestmark = needs_mock

RUN = """
    import sys, numpy as np, trivet
    try:
        loaded = trivet.load(sys.argv[1])
        inputs = loaded.sample_inputs()
        assert np.isfinite(loaded(**inputs)).all()
        loaded.benchmark(inputs, repeat=1, min_repeat_ms=0, warmup=0)
        print(loaded.target)
    except trivet.DeviceError as error:
        print(error)
"""


def write(path, text, **weights):
    path.write_bytes(model(text, **weights).SerializeToString())
    return path


@pytest.fixture
def light(tmp_path):
    return write(tmp_path / "light.onnx", "g (float[4] x) => (float[4] y) { y = Neg(x) }")


@pytest.fixture
def heavy(tmp_path):
    """Its kernel takes most of a multiprocessor's shared memory."""
    text = "g (float[64,2048] x) => (float[64,512] y) { y = MatMul(x, w) }"
    return write(tmp_path / "heavy.onnx", text, w=normal(2048, 512))


def compiled(source, target, *options, **environment):
    path = source.with_suffix(".trivet")
    done = command("compile", source, "--target", target, "-o", path, *options, **environment)
    assert done.returncode == 0, done.stderr
    return path


def picked(artifact, **environment):
    script = "import sys, trivet; print(trivet.load(sys.argv[1]).target)"
    return run_script(script, artifact, **environment)


@pytest.fixture
def stand_ins():
    folders = map(Path, os.environ["LD_LIBRARY_PATH"].split(os.pathsep))
    return next(folder for folder in folders if (folder / "libcuda.so.1").exists())


@pytest.fixture
def with_nvrtc(stand_ins, tmp_path_factory):
    """Gives the variables of a machine with one NVRTC as its toolkit, and one on its path."""
    bare = tmp_path_factory.mktemp("driver")
    shutil.copy(stand_ins / "libcuda.so.1", bare)
    for major in (12, 13):
        (bare / f"libnvrtc.so.{major}").touch()  # It hides the system's.

    def variables(toolkit, on_path=None):
        path = [stand_ins / on_path / "lib", bare] if on_path else [bare]
        home = stand_ins / toolkit
        return {"CUDA_HOME": str(home), "LD_LIBRARY_PATH": os.pathsep.join(map(str, path))}

    return variables


def test_a_gpu_picks_code_whose_shared_memory_it_has(heavy, light):
    multi_target = compiled(heavy, "cuda:sm_75,cuda:sm_80,cuda:sm_90")
    choices = {gpu: picked(multi_target, MOCK_GPUS=gpu) for gpu in ("80", "86", "89", "120")}
    assert choices == {"80": "cuda:sm_80"} | dict.fromkeys(("86", "89", "120"), "cuda:sm_75")
    assert command("run", multi_target, MOCK_GPUS="89").returncode == 0
    assert picked(compiled(light, "cuda:sm_75,cuda:sm_80"), MOCK_GPUS="89") == "cuda:sm_80"


@needs_llvm
def test_the_cpu_serves_where_a_gpu_or_its_driver_falls_short(heavy):
    multi_target = compiled(heavy, "cuda:sm_80,cpu")
    assert picked(multi_target) == "cuda:sm_80"
    assert picked(multi_target, MOCK_GPUS="89").startswith("cpu")
    assert picked(multi_target, MOCK_DRIVER="12040").startswith("cpu")


def test_the_gpu_at_hand_gives_its_own_multiprocessors(heavy, tmp_path):
    def code(target, gpu):
        variables = {"MOCK_GPUS": gpu, "TRIVET_CACHE_DIR": str(tmp_path / "cache")}
        return compiled(heavy, target, **variables).read_bytes()

    by_name = code("cuda:sm_89", "89:58")
    assert by_name == code("cuda", "89:82")
    assert len({by_name, code("cuda", "89:20"), code("cuda", "89:142")}) == 3


@pytest.mark.parametrize("version", ["12030", "12040", "12050", "12080"])
def test_drivers_from_cuda_12_3_on(light, version):
    artifact = compiled(light, "cuda", MOCK_DRIVER=version)
    assert run_script(RUN, artifact, MOCK_DRIVER=version) == "cuda:sm_90"


def test_a_driver_that_is_too_old_is_named(light, with_nvrtc):
    def refusal(target, version, **environment):
        return run_script(RUN, compiled(light, target, **environment), MOCK_DRIVER=version)

    assert "is for CUDA 12.2, and Trivet needs one for 12.3" in refusal("cuda", "12020")
    assert "PTX. That is from NVRTC 12.9, and" in refusal("cuda:sm_80", "12080")
    said = refusal("cuda", "12080", **with_nvrtc("13.0"))
    assert "from NVRTC 13.0, and NVIDIA's driver is for CUDA 12.8" in said


@pytest.mark.parametrize("version", ["12.4", "13.0"])
def test_nvrtc_finds_the_builtins_beside_it(light, with_nvrtc, version):
    assert run_script(RUN, compiled(light, "cuda", **with_nvrtc(version))) == "cuda:sm_90"


def test_nvrtc_12_comes_first_if_it_knows_the_gpu(light, with_nvrtc):
    both = with_nvrtc("12.4", on_path="13.0")
    assert b"release 12.4" in compiled(light, "cuda:sm_90", **both).read_bytes()
    assert b"release 13.0" in compiled(light, "cuda:sm_120", **both).read_bytes()
    refused = command("run", light, "--target", "cuda:sm_120", **with_nvrtc("12.4")).stderr
    assert 'sm_120: "' in refused
    assert 'libnvrtc.so.12" does not know that architecture' in refused


def test_an_nvrtc_without_builtins_is_passed_over_or_named(light, with_nvrtc, stand_ins, tmp_path):
    (tmp_path / "lib").mkdir()
    shutil.copy(stand_ins / "12.4/lib/libnvrtc.so.12", tmp_path / "lib")
    artifact = compiled(light, "cuda", **with_nvrtc(tmp_path, on_path="13.0"))
    assert b"release 13.0" in artifact.read_bytes()
    refused = command("run", light, "--target", "cuda", **with_nvrtc(tmp_path)).stderr
    assert "lacks its libnvrtc-builtins.so.12.4" in refused


def test_the_cache_tells_versions_of_nvrtc_apart(light, with_nvrtc, tmp_path):
    for version in ("13.0", "12.4"):
        variables = with_nvrtc(version) | {"TRIVET_CACHE_DIR": str(tmp_path / "cache")}
        assert f"release {version}".encode() in compiled(light, "cuda", **variables).read_bytes()


COMPILE_AND_FORK = """
    import ctypes, os, sys, trivet
    trivet.compile(sys.argv[1], target="cuda:sm_90").save(sys.argv[2])
    if os.fork() == 0:
        os._exit(ctypes.CDLL("libcuda.so.1").cuInit(0))
    assert os.wait()[1] == 0
"""


def test_compiling_leaves_the_driver_to_a_child(light, tmp_path):
    run_script(COMPILE_AND_FORK, light, tmp_path / "m")


@pytest.mark.parametrize("wheel", ["cuda_nvrtc", "cu13"])
def test_so_do_nvidias_own_wheels_whose_code_names_its_version(light, with_nvrtc, tmp_path, wheel):
    home = Path(sysconfig.get_path("purelib"), "nvidia", wheel)
    if not list(home.glob("lib/libnvrtc.so.*")):
        pytest.skip("needs that wheel")
    run_script(COMPILE_AND_FORK, light, tmp_path / "m", **with_nvrtc(home))
    said = run_script(RUN, tmp_path / "m", MOCK_GPUS="100", MOCK_DRIVER="12030")
    assert f"from NVRTC {13 if wheel == 'cu13' else 12}." in said
