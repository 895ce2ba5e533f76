"""Values that a short identity would get wrong: exact ones, tails, ties, and bad indices."""

import math

import pytest
import torch
from torch.nn import functional as F  # noqa: N812
from torch_cases import Lambda, tensors

import trivet

FLOATS = torch.float32, torch.float64


def compiled(function, *inputs, **options):
    return trivet.compile(Lambda(function), example_inputs=inputs, **options)


def assert_same(function, *inputs, model=None, places=0):
    """Each element is within that many units in the last place of eager's."""
    results = (model or compiled(function, *inputs))(*inputs)
    for number, pair in enumerate(zip(tensors(results), tensors(function(*inputs)), strict=True)):
        part = places and places * torch.finfo(pair[1].dtype).eps
        torch.testing.assert_close(
            *pair, rtol=part, atol=0, equal_nan=True, msg=lambda text, n=number: f"{n}: {text}"
        )


@pytest.mark.parametrize("dtype", FLOATS)
def test_logarithms_of_powers_are_whole(dtype):
    twos, tens = torch.arange(-126, 128).to(dtype), torch.arange(-37, 39).to(dtype)
    powers = [
        torch.tensor([b**n for n in x.tolist()], dtype=dtype) for b, x in [(2, twos), (10, tens)]
    ]
    ours = compiled(lambda a, b: (a.log2(), b.log10()), *powers)(*powers)
    assert torch.equal(ours[0], twos)
    assert torch.equal(ours[1], tens)


@pytest.mark.parametrize("dtype", [torch.int8, torch.int32, torch.int64])
def test_powers_of_integers_wrap(dtype):
    bases = torch.arange(-4, 5).to(dtype)[:, None]
    exponents = torch.tensor([-3, -2, 0, 1, 7, 63, 64, 65, 127, torch.iinfo(dtype).max]).to(dtype)
    assert_same(lambda x, n: (x**n, x**5, x**70), bases, exponents)


def test_the_lengths_of_whole_numbers():
    def function(n):
        return n.log2().floor(), n.log2().ceil(), n.log10().floor(), n.log10().ceil()

    assert_same(function, torch.arange(1, 140_000))


@pytest.mark.parametrize("dtype", FLOATS)
def test_functions_are_accurate_in_every_element(dtype):
    reach = 9 if dtype == torch.float32 else 26
    x = torch.linspace(-reach, reach, 4001, dtype=dtype)
    x = torch.cat([x, torch.tensor([math.inf, -math.inf, math.nan, 1e5])])
    assert_same(
        lambda x: (x.erfc(), x.log2(), x.log10(), (x * 1e30).hypot(x[:1] * 1e30)), x, places=6
    )


def test_infinities_and_zeros():
    def function(x):
        quotient = x[:, None] // x
        return x.sign(), x**0.5, x**-0.5, x**-1, x**-2, quotient, 1 / quotient, x.hypot(x[:, None])

    x = torch.tensor([0.0, -0.0, 4, -0.25, math.inf, -math.inf, math.nan])
    assert_same(function, x)


def test_integers_wrap():
    def function(x, n):
        return x.byte(), x.char(), (x * 300).short(), 31**n, n**100, (n - 35) ** (n - 40)

    assert_same(function, torch.tensor([-1.0, -200.5, 256, 300.7]), torch.arange(70))


def test_ranges_have_pytorchs_elements():
    def function(x):
        counts = [(last, count) for last in (7, 29, 100, 299) for count in (1, 8, 16, 50)]
        spaced = [torch.linspace(0, *pair).long() for pair in counts]
        return x + 1, *spaced, torch.linspace(-3.5, 4, 8, dtype=torch.int64)

    assert_same(function, torch.ones(1))


def test_a_pool_with_a_divisor_of_1_sums():
    x = torch.randint(1000, (1, 2, 30, 30), generator=torch.Generator().manual_seed(0)).float()
    assert_same(lambda x: F.avg_pool2d(x, 7, 1, 2, divisor_override=1), x)


def ramp(*shape, dtype=torch.float32):
    return torch.arange(math.prod(shape), dtype=dtype).reshape(shape)


@pytest.mark.parametrize("mode", ["nearest", "nearest-exact"])
@pytest.mark.parametrize("dtype", FLOATS)
def test_nearest_neighbours_are_pytorchs(mode, dtype):
    """It has other kernels for small images and for those that are channels-last."""

    def function(x):
        images = x[:, 0], x[..., :3, :], x.contiguous(memory_format=torch.channels_last), x
        for image in images:
            rest = image.shape[2:-1]
            yield from (F.interpolate(image, (*rest, n), mode=mode) for n in (46, 41, 14 * 41))
            for scale in (0.7, 1.05, 2.05):
                yield F.interpolate(image, None, (*[1.0] * len(rest), scale), mode=mode)

    assert_same(lambda x: list(function(x)), ramp(1, 4, 120, 14, dtype=dtype))


def test_scaled_sizes_are_pytorchs():
    def function(x):
        modes = "nearest", "nearest-exact", "linear"
        resized = [F.interpolate(x, None, scale, mode) for scale in (0.7, 1 / 3) for mode in modes]
        return *resized, F.interpolate(x, 46), F.interpolate(x, None, 1.01, "linear")

    assert_same(function, ramp(1, 2, 90) + 9, places=4)
    model = compiled(function, ramp(1, 2, 20), shapes={"inputs_0": (1, 2, "n")})
    for length in (14, 30, 90, 99, 170):
        assert_same(function, ramp(1, 2, length) + 9, model=model, places=4)


INDEXED = {
    "embedding": lambda x, at: F.embedding(at, x),
    "embedding_bag": lambda x, at: F.embedding_bag(at[None], x),
    "gather": lambda x, at: x.gather(0, at[None]),
    "index_select": lambda x, at: x.index_select(1, at),
    "scatter": lambda x, at: x.scatter(0, at[None], 7),
    "scatter_add": lambda x, at: x.scatter_add(0, at[None], x),
    "index_add": lambda x, at: x.index_add(0, at, x[:2], alpha=2),
    "index_copy": lambda x, at: x.index_copy(1, at, x[:, :2]),
    "one_hot": lambda x, at: F.one_hot(at, 3),
    "nll_loss": lambda x, at: F.nll_loss(x[:2], at),
}


@pytest.mark.parametrize("name", INDEXED)
def test_an_index_that_pytorch_refuses_is_an_error(name):
    function, x = INDEXED[name], ramp(3, 3)
    model = compiled(function, x, torch.tensor([2, 0]))
    assert_same(function, x, torch.tensor([2, 0]), model=model)
    for index, words in [(-1, "an index is negative"), (3, "index 3 is out of range")]:
        with pytest.raises((IndexError, RuntimeError)):
            function(x, torch.tensor([0, index]))
        with pytest.raises(trivet.InputError, match=words):
            model(x, torch.tensor([0, index]))
