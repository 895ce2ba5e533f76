"""Tensors of PyTorch and CuPy, which need a real GPU."""

import copy

import numpy as np
import pytest
from gpus import IS_MOCK
from small_models import identity, model

import trivet

if IS_MOCK:
    pytest.skip("needs a GPU", allow_module_level=True)

torch = pytest.importorskip("torch")


@pytest.fixture(scope="module")
def negate():
    return trivet.compile(model("g (float[m,n] x) => (float[m,n] y) { y = Neg(x) }"), target="cuda")


def test_cuda_tensors_give_cuda_tensors(negate):
    x = torch.randn(9, 7, device="cuda")
    for given in (x, x.T, x[1:], x[:0], x.clone().requires_grad_(), x.cpu()):
        y = negate(given)
        assert y.device == given.device
        assert torch.equal(y, -given)


@pytest.mark.parametrize("dtype", [np.float16, np.int64, np.uint8, np.bool_])
def test_element_types(dtype):
    x = torch.from_numpy(np.arange(5).astype(dtype)).cuda()
    y = trivet.compile(identity(dtype, ["n"]), target="cuda")(x)
    assert y.dtype == x.dtype
    assert torch.equal(y, x)


def test_a_run_takes_its_place_in_pytorchs_stream(negate):
    negate(torch.zeros(4, 4, device="cuda"))
    with torch.cuda.stream(torch.cuda.Stream()):
        late_copies = []
        for value in range(4):
            x = torch.zeros(4, 4, device="cuda")
            torch.cuda._sleep(10**7)
            y = negate(x.fill_(value))
            torch.cuda._sleep(10**7)
            late_copies.append(y.clone())
            del y  # Its memory serves the next run.
        assert [copy[0, 0].item() for copy in late_copies] == [0, -1, -2, -3]


def test_cupy(negate):
    cupy = pytest.importorskip("cupy")
    x = np.arange(6, dtype=np.float32).reshape(2, 3)
    with cupy.cuda.Stream(non_blocking=True):
        y = cupy.from_dlpack(negate(cupy.asarray(x)))
        np.testing.assert_array_equal(y.get(), -x)


def test_torch_compile_runs_on_the_tensors_gpu():
    nn = torch.nn
    torch.manual_seed(0)
    layers = nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.Flatten(), nn.Linear(72, 40)
    module = nn.Sequential(*layers).eval().cuda()
    fast = torch.compile(module, backend="trivet", dynamic=True)
    with torch.no_grad():
        for batch in (2, 5):
            module[1].running_mean.normal_()
            x = torch.randn(batch, 3, 5, 5, device="cuda")
            # On the GPU, PyTorch would convolve in TF32.
            y, expected = fast(x), copy.deepcopy(module).cpu()(x.cpu())
            assert y.device == x.device
            assert (y.cpu() - expected).abs().max() <= 1e-4 * expected.abs().max()


@torch.no_grad()
def test_torch_compile_sees_a_write_that_leaves_no_version():
    module, x = torch.nn.Linear(200, 3).cuda(), torch.ones(2, 200, device="cuda")
    fast = torch.compile(module, backend="trivet")
    for _ in range(2):
        module.weight.data[1, 20] += 5
        torch.testing.assert_close(fast(x), module(x), rtol=1e-4, atol=1e-4)


def test_torch_compile_keeps_strides_and_changes_inputs():
    def function(x, shift):
        return (x.mul_(2) + shift).t(), x[1:]

    fast = torch.compile(function, backend="trivet", dynamic=True)
    x = torch.randn(4, 6, device="cuda")
    twin = x.clone()
    for ours, theirs in zip((*fast(x, 3), x), (*function(twin, 3), twin), strict=True):
        assert ours.stride() == theirs.stride()
        torch.testing.assert_close(ours, theirs)


def test_a_module_on_the_gpu_is_a_source():
    module, x = torch.nn.Linear(8, 3).eval().cuda(), torch.randn(2, 8, device="cuda")
    model = trivet.compile(module, example_inputs=x, shapes={"input": ("n", 8)}, target="cuda")
    torch.testing.assert_close(model(x[:1]), module(x[:1]))
