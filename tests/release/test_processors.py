"""Artifacts on processors that this machine is not, under qemu-user."""

import os
import platform
import shutil
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
import torchvision
import transformers
from deployment import EXAMPLE, ROOT, STRICT_C, pkg_config, run, run_example, succeed
from numpy.testing import assert_allclose, assert_array_equal
from quantised_models import nbits, with_domain
from small_models import layers, normal

import trivet

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="it crosses from x86-64")

FIXTURES = ROOT / "tests" / "fixtures" / "format1"
QEMU_ARM = ("qemu-aarch64", "-L", "/usr/aarch64-linux-gnu")


def build_example(compiler, prefix):
    flags = [*pkg_config(prefix, "trivet-runtime"), f"-Wl,-rpath,{prefix}/lib"]
    succeed(compiler, *STRICT_C, EXAMPLE, *flags, "-o", prefix / "example")
    return prefix / "example"


@pytest.fixture(scope="module")
def arm_prefix(tmp_path_factory):
    """The runtime alone, cross-compiled as docs/guide/deploying.md says."""
    folder = tmp_path_factory.mktemp("aarch64")
    succeed(
        *("cmake", "-S", ROOT, "-B", folder / "build", "-DTRIVET_COMPILER=OFF"),
        *("-DCMAKE_SYSTEM_NAME=Linux", "-DCMAKE_SYSTEM_PROCESSOR=aarch64"),
        *("-DCMAKE_C_COMPILER=aarch64-linux-gnu-gcc", "-DCMAKE_CXX_COMPILER=aarch64-linux-gnu-g++"),
        *("-DTRIVET_WERROR=ON", "-DCMAKE_CXX_COMPILER_LAUNCHER=ccache"),
    )
    succeed("cmake", "--build", folder / "build", "-j", str(os.cpu_count()))
    succeed("cmake", "--install", folder / "build", "--prefix", folder / "prefix", "--strip")
    return folder / "prefix"


@pytest.fixture(scope="module")
def on_arm(arm_prefix):
    return [*QEMU_ARM, build_example("aarch64-linux-gnu-gcc", arm_prefix)]


@pytest.fixture(scope="module")
def x86_example(tmp_path_factory):
    prefix = tmp_path_factory.mktemp("x86")
    succeed("cmake", "--install", Path(shutil.which("trivet")).parents[1], "--prefix", prefix)
    return build_example("cc", prefix)


def check(command, artifact, size, inputs, expected, folder, tolerance=1e-4):
    """Gives the target that was picked."""
    printed, outputs = run_example(command, artifact, size, inputs, expected, folder)
    for output, wanted in zip(outputs, expected, strict=True):
        assert_allclose(output, wanted, rtol=0, atol=tolerance * np.abs(wanted).max())
    return printed.split()[1]


def check_fixture(command, name, folder):
    model, arrays = trivet.load(FIXTURES / f"{name}.trivet"), np.load(FIXTURES / f"{name}.npz")
    inputs, outputs = ([arrays[t.name] for t in side] for side in (model.inputs, model.outputs))
    return check(command, FIXTURES / f"{name}.trivet", 3, inputs, outputs, folder, 1e-5)


@pytest.mark.parametrize("name", ["straight", "looping"])
def test_format_1_still_runs(on_arm, x86_example, name, tmp_path):
    assert check_fixture(on_arm, name, tmp_path) == "cpu:neon"
    oldest = ["qemu-x86_64", "-cpu", "Nehalem", x86_example]
    assert check_fixture(oldest, name, tmp_path) == "cpu:sse"


def test_the_static_runtime_for_aarch64(arm_prefix, tmp_path):
    flags = pkg_config(arm_prefix, "--static", "trivet-runtime")
    flags[flags.index("-ltrivet_runtime")] = "-l:libtrivet_runtime.a"
    succeed("aarch64-linux-gnu-gcc", EXAMPLE, *flags, "-s", "-o", tmp_path / "example")
    assert check_fixture([*QEMU_ARM, tmp_path / "example"], "straight", tmp_path) == "cpu:neon"
    for file in (tmp_path / "example", *arm_prefix.glob("lib/libtrivet_runtime.*")):
        assert file.stat().st_size < 1_000_000, file


def resnet():
    return torchvision.models.resnet18(), torch.randn(1, 3, 96, 96)


def mobilenet():
    net = torchvision.models.mobilenet_v3_small()
    net(torch.randn(8, 3, 64, 64))  # Without any statistics, its outputs would all be near 0.
    return net, torch.randn(2, 3, 64, 64)


def bert():
    config = transformers.BertConfig(num_hidden_layers=2, vocab_size=1000, return_dict=False)
    return transformers.BertModel(config), torch.randint(1000, (2, 19))


@pytest.mark.parametrize(
    ("make", "precision", "tolerance"),
    [(resnet, None, 1e-4), (mobilenet, None, 1e-4), (bert, None, 1e-4), (bert, "fp16", 0.03)],
)
def test_networks_on_aarch64_agree_with_pytorch(on_arm, make, precision, tolerance, tmp_path):
    torch.manual_seed(0)
    net, x = make()
    with torch.no_grad():
        expected = [y.numpy() for y in torch.utils._pytree.tree_leaves(net.eval()(x))]
    model = trivet.compile(net, example_inputs=x, target="cpu:neon", precision=precision)
    model.save(tmp_path / "net.trivet")
    check(on_arm, tmp_path / "net.trivet", len(x), [x.numpy()], expected, tmp_path, tolerance)


def test_integer_sums_are_exact_on_each_kind_of_machine(on_arm, x86_example, tmp_path):
    """The rows are all 255, and the weights all 127 or -127. Then come 4-bit weights."""
    nodes, feed, weights = nbits(96, 40, level=4, zeros="packed", rows=(13,))
    weights["w"] = np.where(normal(200, 96) < 1, 127, -127).astype(np.int8)
    nodes = f"p = MatMulInteger(a, w)  x = Cast<to=1>(p)  {nodes}"
    source = with_domain(nodes, {"a": (np.uint8, ["n", 200])}, weights)
    source.graph.output.append(onnx.helper.make_empty_tensor_value_info("p"))
    targets = ["cpu:sse", "cpu:avx2", "cpu:avx512vnni", "cpu:neon", "cpu:dotprod"]
    trivet.compile(source, target=targets).save(tmp_path / "codes.trivet")
    a = np.full((len(feed["x"]), 200), 255, np.uint8)
    expected = [trivet.compile(source, opt_level=0)(a)[0], a.astype(np.int32) @ weights["w"]]
    for command, target in (
        ([*QEMU_ARM, "-cpu", "neoverse-n1", on_arm[-1]], "cpu:dotprod"),
        ([*QEMU_ARM, "-cpu", "cortex-a72", on_arm[-1]], "cpu:neon"),
        (["qemu-x86_64", "-cpu", "Nehalem", x86_example], "cpu:sse"),
        (["qemu-x86_64", "-cpu", "Haswell", x86_example], "cpu:avx2"),
    ):
        printed, (y, sums) = run_example(
            command, tmp_path / "codes.trivet", len(a), [a], expected, tmp_path
        )
        assert printed.split()[1] == target
        assert_array_equal(sums, expected[1])
        assert_allclose(y, expected[0], rtol=0, atol=1e-5 * np.abs(expected[0]).max())


def test_each_kind_of_machine_picks_its_own_code(on_arm, x86_example, tmp_path):
    source, artifact, x = layers(3), tmp_path / "multi_target.trivet", normal(37, 200)
    expected = onnxruntime.InferenceSession(source.SerializeToString()).run(None, {"x0": x})
    trivet.compile(source, target=["cpu:sse", "cpu:avx2", "cpu:avx512", "cpu:neon"]).save(artifact)
    for command, target in (
        (on_arm, "cpu:neon"),
        (["qemu-x86_64", "-cpu", "Nehalem", x86_example], "cpu:sse"),
        (["qemu-x86_64", "-cpu", "SandyBridge", x86_example], "cpu:sse"),
        (["qemu-x86_64", "-cpu", "Haswell", x86_example], "cpu:avx2"),
    ):
        assert check(command, artifact, 37, [x], expected, tmp_path) == target

    refused = run("qemu-x86_64", "-cpu", "core2duo", x86_example, artifact)
    assert refused.returncode == 1
    for words in ("Core(TM)2 Duo", '"cpu:sse" and needs sse4.2', '"cpu:neon" and needs aarch64'):
        assert words in refused.stderr
