"""How `shapes`, `dims`, `dtypes`, `params` and `keep_inputs` reach a model's inputs and weights."""

import numpy as np
import pytest
from onnx_cases import assert_same, f32, i64, make_model, noise

import trivet

A, B, W = noise(2, 3), noise(2, 1), noise(3)


def sum_model(a=("batch", 3), b=("batch", 1)):
    inputs = {"a": (np.float32, a), "b": (np.float32, b)}
    return make_model("t = Mul(a, w) y = Add(t, b)", inputs, {"w": W})


def input_shapes(source, **options):
    return {info.name: info.shape for info in trivet.compile(source, **options).inputs}


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, {"a": ("batch", 3), "b": ("batch", 1)}),
        ({"dims": {"batch": 2}}, {"a": (2, 3), "b": (2, 1)}),
        ({"shapes": {"a": (2, 3)}}, {"a": (2, 3), "b": (2, 1)}),
        ({"shapes": {"b": ("n", 3)}}, {"a": ("n", 3), "b": ("n", 3)}),
        ({"shapes": {"a": ("n", 3)}, "dims": {"n": 5}}, {"a": (5, 3), "b": (5, 1)}),
        ({"shapes": {"a": (2, 3), "b": (1, 1)}}, {"a": (2, 3), "b": (1, 1)}),
        ({"params": {"b": B}}, {"a": (2, 3)}),
        ({"dtypes": {"a": "float32"}}, {"a": ("batch", 3), "b": ("batch", 1)}),
        ({"keep_inputs": ["w"]}, {"a": ("batch", 3), "b": ("batch", 1), "w": (3,)}),
    ],
)
def test_the_inputs_that_result(options, expected):
    assert input_shapes(sum_model(), **options) == expected


def test_shapes_frees_a_fixed_size():
    model = trivet.compile(sum_model((1, 3), (1, 1)), shapes={"a": ("n", 3), "b": ("n", 1)})
    assert_same(model(A, B), A * W + B)


def test_sizes_without_names_get_distinct_ones():
    source = sum_model((None, "?"), (-1, "a_dim0"))
    assert input_shapes(source, dims={"a_dim1": 3}) == {
        "a": ("a_dim0_", 3),
        "b": ("b_dim0", "a_dim0"),
    }


def test_an_unknown_rank_must_be_given():
    source = sum_model(a=None)
    with pytest.raises(trivet.InputError, match=r'rank of input "a".*shapes='):
        trivet.compile(source)
    assert input_shapes(source, shapes={"a": (3,)})["a"] == (3,)


def test_params_replace_weights_and_bind_inputs():
    model = trivet.compile(sum_model(), params={"w": np.array([1.0, 2.0, 3.0]), "b": B})
    assert_same(model(A), A * f32([1, 2, 3]) + B)


def test_params_of_another_integer_width():
    source = make_model("y = Neg(n)", {"n": (np.int32, [1])})
    assert_same(trivet.compile(source, params={"n": i64([5])})(), np.array([-5], np.int32))
    with pytest.raises(trivet.InputError, match="4294967296 does not fit in int32"):
        trivet.compile(source, params={"n": i64([2**32])})


def test_a_weight_that_is_also_an_input():
    source = make_model("y = Mul(a, w)", {"a": A, "w": W}, {"w": W})
    frozen = trivet.compile(source)
    assert_same(frozen(A), A * W)
    with pytest.raises(trivet.InputError, match="keep_inputs"):
        frozen(a=A, w=-W)
    assert_same(trivet.compile(source, keep_inputs=["w"])(a=A, w=-W), A * -W)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"shapes": {"x": (1,)}}, 'shapes names "x".* inputs: "a", "b"$'),
        ({"dtypes": {"x": "int32"}}, 'dtypes names "x".* inputs: "a", "b"$'),
        ({"dims": {"seq": 1}}, 'dims names "seq".* named sizes: "batch"$'),
        ({"params": {"v": W}}, 'params names "v".* inputs and weights: "a", "b", "w"$'),
        ({"keep_inputs": ["v"]}, 'keep_inputs names "v".* weights: "w"$'),
        ({"shapes": {"a": (3,)}}, r"shape \[3\], but in the model it has rank 2"),
        ({"shapes": {"a": (-1, 3)}}, "a size cannot be -1"),
        ({"dims": {"batch": -1}}, "a size cannot be -1"),
        ({"shapes": {"a": (2, 3)}, "dims": {"batch": 4}}, "value 4, but shapes gives it 2"),
        ({"dtypes": {"a": "int32"}}, "type int32, but the model has float32"),
        ({"params": {"w": noise(4)}}, r"shape \[4\], but the model has \[3\]"),
        ({"params": {"b": A}}, r"shape \[2,3\], but the model has \[2,1\]"),
        ({"params": {"w": i64([1, 2, 3])}}, "type int64, but the model has float32"),
        ({"params": {"w": W}, "keep_inputs": ["w"]}, "in both params and keep_inputs"),
    ],
)
def test_an_option_that_does_not_fit_the_model(options, message):
    with pytest.raises(trivet.InputError, match=message):
        trivet.compile(sum_model(), **options)
