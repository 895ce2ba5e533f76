"""A compiled model's stored weights, and putting others in their place."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from small_models import B, W, X, linear

import trivet


@pytest.fixture
def model():
    return trivet.compile(linear())


def test_constants_are_read_only_and_outlive_the_model(model):
    constants = trivet.compile(linear(), cache=False).constants
    assert model.weight_names == ("w", "b")
    assert sorted(np.count_nonzero(array) for array in constants.values()) == [3, 11]
    assert not any(array.flags.writeable for array in constants.values())


@pytest.mark.parametrize("precision", ["fp32", "fp16", "bf16"])
def test_another_checkpoint_needs_no_compiling(precision):
    first = trivet.compile("zoo:mlp", precision=precision)
    params = {name: -array for name, array in trivet.zoo.get("mlp").params.items()}
    second = trivet.compile("zoo:mlp", precision=precision, params=params)
    inputs = first.sample_inputs()
    before, compiles = first(**inputs), trivet.cache_info()
    swapped = first.with_constants(second.constants)
    assert trivet.cache_info() == compiles
    assert_array_equal(swapped(**inputs), second(**inputs))
    assert_array_equal(pickle.loads(pickle.dumps(swapped))(**inputs), second(**inputs))
    assert_array_equal(first(**inputs), before)
    assert not np.array_equal(before, second(**inputs))
    assert trivet.verify(swapped)


def test_some_are_replaced_and_copied(model):
    (name,) = (name for name, array in model.constants.items() if array.ndim == 1)
    bias = 2.0 * B.astype(np.float64)
    changed = model.with_constants({name: bias})
    bias[:] = 0
    assert_array_equal(changed(X), X @ W + 2 * B)


def test_saving_apart(model, tmp_path):
    model.without_constants().save(tmp_path / "code.trivet")
    bare = trivet.load(tmp_path / "code.trivet")
    assert not bare.constants
    with pytest.raises(trivet.InputError, match="saved without its constants"):
        bare(X)
    first, second = model.constants
    with pytest.raises(trivet.InputError, match=f'not given: "{second}"'):
        bare.with_constants({first: model.constants[first]})
    assert_array_equal(bare.with_constants(model.constants)(X), X @ W + B)


def test_mistakes(model):
    name, array = next(iter(model.constants.items()))
    other = trivet.compile(linear(), dims={"batch": 2})
    for constants, message in [
        (other.constants, "another compilation"),
        ({"w": W}, "compiling with params"),
        ({name: array[..., :1]}, "has the shape"),
        ({name: array.astype(np.int32)}, "has the type int32"),
        (None, "expected a dict"),
    ]:
        with pytest.raises(trivet.InputError, match=message):
            model.with_constants(constants)
