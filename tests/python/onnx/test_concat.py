"""Concats that are made in place: the results are ONNX Runtime's, and few parts are copied."""

import numpy as np
import pytest
from onnx_cases import i64, make_model, noise
from onnx_oracles import launches_that_match

WEIGHTS = {
    "wa": noise(5, 3, 3, 3),
    "wb": noise(11, 3, 1, 1),
    "mix": noise(7, 16, 1, 1),
    "widen": noise(11, 5, 1, 1),
    "zero": i64([0]),
    "one": i64([1]),
}
BRANCHES = "a = Conv<pads=[1, 1, 1, 1]>(x, wa) c = Conv(x, wb) b = Relu(c) "
POOL = " y = AveragePool<kernel_shape=[2, 2]>(j)"
IMAGE = {"x": (np.float32, ["batch", 3, "height", "width"])}


def check(model, folder):
    return launches_that_match(model, [(1, 3, 5, 7), (3, 3, 4, 9)], folder)


def copies(launches):
    return [name for name in launches if name.startswith(("elementwise", "partitioned"))]


CASES = {
    "channels": ("j = Concat<axis=1>(a, b)", 0),
    "nested": ("i = Concat<axis=1>(a, b) d = Conv(i, mix) j = Concat<axis=1>(d, i)", 0),
    "batch": ("d = Conv(a, widen) j = Concat<axis=0>(b, d)", 0),
    "height": ("d = Conv(a, widen) j = Concat<axis=2>(b, d)", 0),
    "an input": ("j = Concat<axis=1>(a, x, b)", 1),
    "a part twice": ("j = Concat<axis=1>(a, b, a)", 1),
    "two orders": (
        "i = Concat<axis=1>(a, b) k = Concat<axis=1>(b, a)"
        "d = Conv(i, mix) e = Conv(k, mix) j = Add(d, e)",
        1,
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_only_a_part_with_a_place_of_its_own_is_copied(case, tmp_path):
    nodes, expected = CASES[case]
    launches = check(make_model(BRANCHES + nodes + POOL, IMAGE, WEIGHTS), tmp_path)
    assert len(copies(launches)) == expected


def test_the_whole_and_a_part_as_outputs(tmp_path):
    nodes = BRANCHES + "j = Concat<axis=1>(a, b)"
    check(make_model(nodes, IMAGE, WEIGHTS, outputs=["j", "a"]), tmp_path)


def test_a_size_that_is_read_after_the_first_part_is_made(tmp_path):
    nodes = """
        means = ReduceMean<keepdims=0>(a, others) n = ArgMax(means) count = Add(n, one)
        d = Conv(a, widen) some = Slice(d, zero, count, one) j = Concat<axis=1>(b, some, a)
    """
    check(
        make_model(BRANCHES + nodes + POOL, IMAGE, WEIGHTS | {"others": i64([0, 2, 3])}), tmp_path
    )


@pytest.mark.parametrize("form", ["all", "newest first", "previous"])
def test_a_growing_concat_is_never_copied(form, tmp_path):
    nodes = "f0 = Conv(x, first) j0 = Identity(f0) "
    weights = {"first": noise(8, 3, 1, 1), "same": noise(8, 5, 1, 1)}
    for i in range(1, 4):
        features = [f"f{k}" for k in range(i + 1)]
        parts = {
            "all": features,
            "newest first": features[::-1],
            "previous": [f"j{i - 1}", f"f{i}"],
        }
        nodes += f"""
            r{i} = Relu(j{i - 1}) t{i} = Conv(r{i}, w{i}) f{i} = Conv(t{i}, same)
            j{i} = Concat<axis=1>({", ".join(parts[form])})
        """
        weights[f"w{i}"] = noise(5, 8 * i, 1, 1) / 3
    launches = check(make_model(nodes + "j = Identity(j3)" + POOL, IMAGE, weights), tmp_path)
    assert len(launches) == 8
    assert launches[2] == launches[4], "one kernel writes both slices"
