"""Saving, loading and pickling."""

import pickle

import pytest
from numpy.testing import assert_array_equal
from small_models import B, W, X, embedding, linear, run_python

import trivet


@pytest.fixture
def artifact(tmp_path):
    trivet.compile(linear()).save(tmp_path / "linear.trivet")
    return tmp_path / "linear.trivet"


@pytest.mark.parametrize("executor", ["auto", "graph", "vm"])
def test_load(artifact, executor):
    model = trivet.load(artifact, executor=executor)
    assert model.inputs[0].shape == ("batch", 4)
    assert_array_equal(model(X), X @ W + B)


def test_a_loaded_model_survives_a_new_file(artifact):
    model = trivet.load(str(artifact))
    trivet.compile(embedding()).save(artifact)
    assert_array_equal(model(X), X @ W + B)
    assert trivet.load(artifact).inputs[0].name == "ids"


def test_a_pickle_needs_no_file(artifact):
    pickled = pickle.dumps(trivet.load(artifact))
    artifact.unlink()
    assert_array_equal(pickle.loads(pickled)(X), X @ W + B)


def test_only_compiling_loads_llvm(artifact):
    script = """
        import sys, trivet
        def has_llvm(): return "libLLVM" in open("/proc/self/maps").read()
        trivet.load(sys.argv[1])([[1.0, 2.0, 3.0, 4.0]])
        print(has_llvm())
        trivet.compile("zoo:mlp")
        print(has_llvm())
    """
    assert run_python(script, artifact).split() == ["False", "True"]
