"""Einsum and GroupedMatMul against NumPy."""

import re

import numpy as np
import pytest
from onnx_cases import assert_same, emit, make_model, noise

import trivet


def einsum_model(equation, inputs, weights=None):
    names = ", ".join(sorted(inputs | (weights or {})))
    return make_model(f'y = Einsum<equation="{equation}">({names})', inputs, weights)


def operands(shapes, dtype=np.float32):
    """Small whole numbers, so that the order of a sum does not matter."""
    rng = np.random.default_rng(0)
    return {f"x{i}": rng.integers(-3, 4, shape).astype(dtype) for i, shape in enumerate(shapes)}


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("bA, Ca", [(2, 3), (4, 5)]),
        ("iji->j", [(3, 2, 3)]),
        ("iii", [(3, 3, 3)]),
        ("i...j,...jk", [(2, 3, 1, 4), (5, 4, 6)]),
        ("a...,...a->...", [(2, 3, 4), (4, 2)]),
        ("bij,bjk->kbi", [(1, 3, 4), (2, 1, 5)]),
        ("bhqd,bkhd->bhqk", [(2, 3, 4, 5), (2, 18, 3, 5)]),
        ("ijx,kjy->ki", [(2, 3, 4), (5, 3, 2)]),
        ("ij,kl,jk,l,->i", [(2, 3), (4, 5), (3, 4), (5,), ()]),
        ("ab,ab,bc,cc->ca", [(2, 3), (2, 3), (3, 4), (4, 4)]),
        ("ij,jk", [(2, 0), (0, 3)]),
        ("ab,bc,cd,de,ef,fg,gh,hi,ij,ja", [(2, 2)] * 10),
    ],
)
def test_equations(equation, shapes):
    feed = operands(shapes)
    expected = np.asarray(np.einsum(equation, *feed.values()))
    assert_same(trivet.compile(einsum_model(equation, feed)).run(feed)["y"], expected)


@pytest.mark.parametrize("dtype", [np.int8, np.uint16, np.int64, np.float64])
def test_element_types(dtype):
    feed = operands([(3, 40), (40, 5)], dtype)
    y = trivet.compile(einsum_model("ij,jk", feed)).run(feed)["y"]
    assert_same(y, feed["x0"] @ feed["x1"], rtol=0)


def test_symbolic_sizes_broadcast_and_may_be_zero():
    inputs = {"x0": (np.float32, ["a", "n", "n", "k"]), "x1": (np.float32, ["b", "k", "m"])}
    model = trivet.compile(einsum_model("...iik,...kj->j...i", inputs))
    for a, b, n, k, m in [(2, 2, 3, 4, 17), (1, 3, 1, 2, 1), (2, 1, 2, 0, 3), (1, 0, 0, 1, 2)]:
        feed = operands([(a, n, n, k), (b, k, m)])
        assert_same(model.run(feed)["y"], np.einsum("...iik,...kj->j...i", *feed.values()))


@pytest.mark.parametrize("equation", ["hkd,bsd->bhsk", "dhk,bsd->khbs"])
def test_weights_are_packed_for_one_contraction(equation, tmp_path):
    inputs = {"x1": (np.float32, ["b", "s", 32])}
    model = einsum_model(equation, inputs, {"x0": noise(32, 32, 32)})
    assert re.findall(r"^kernel ([a-z]+)", emit(model, "loops", tmp_path), re.M) == ["gemm"]
    assert "columns=[1024]" in emit(model, "graph", tmp_path)


def test_a_chain_starts_with_its_cheapest_product(tmp_path):
    model = einsum_model("ij,jk,k", operands([(30, 40), (40, 50), (50,)]))
    assert "[30,50]" not in emit(model, "graph", tmp_path)


@pytest.mark.parametrize(
    ("equation", "message"),
    [
        ("ij", "1 terms for 2 operands"),
        ("ijk,jk", 'the term "ijk" does not fit'),
        ("i1,jk", "must be letters"),
        ("...i...,jk", "must be letters"),
        ("ij,jk->ii", "given twice"),
        ("ij,jk->z", "no operand's"),
        ("ij,jk->i->k", "must be letters"),
        ("ij,ij", "do not broadcast"),
        ("ii,jk", "repeated letter"),
    ],
)
def test_bad_equations(equation, message):
    with pytest.raises(trivet.ModelError, match=message):
        trivet.compile(einsum_model(equation, operands([(2, 3), (3, 4)])))


def test_grouped_matmul_with_symbolic_sizes():
    inputs = {"x": (np.float32, ["m", 7]), "g": (np.int32, ["m", "s"])}
    w, b = noise(5, 20, 7), noise(5, 20)
    node = "y = GroupedMatMul<transB=1>(x, w, g, b)"
    model = trivet.compile(make_model(node, inputs, {"w": w, "b": b}, opset=29))
    rng = np.random.default_rng(0)
    for m, s, used in [(1, 2, 5), (300, 2, 5), (9, 3, 1), (40, 1, 3), (0, 2, 5), (3, 0, 5)]:
        x, g = noise(m, 7), rng.integers(5 - used, 5, (m, s), np.int32)
        expected = np.einsum("mk,msnk->msn", x, w[g]) + b[g]
        assert_same(model.run({"x": x, "g": g})["y"], expected, atol=1e-5)
    with pytest.raises(trivet.InputError, match="index 5 is out of range"):
        model.run({"x": noise(1, 7), "g": np.array([[5]], np.int32)})
