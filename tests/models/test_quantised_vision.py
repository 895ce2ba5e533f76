"""What quantisation loses, with real ResNets on crops of real photographs."""

import pytest

import int8_vision
from trivet._compare import quantisers


@pytest.mark.parametrize("name", int8_vision.TRAINED)
def test_trivet_loses_no_more_than_onnx_runtime(name):
    found = int8_vision.accuracies(name, count=240)
    print(name, found)
    their_agreement, their_error = found["ONNX Runtime's file"]
    for way in ("calibrated", "uncalibrated"):
        agreement, error = found[way]
        assert agreement >= their_agreement
        assert error < their_error
    # Both round the same numbers, but a last bit can move one by a step.
    assert found["that file in Trivet"][1] <= 1.03 * their_error


@pytest.mark.parametrize("name", int8_vision.USUAL)
def test_an_artifact_is_little_larger_than_its_source(name):
    path = int8_vision.quantised_file(quantisers.default_int8, name)
    for target in ("cpu:avx2", "cpu:avx512", "cpu:avx512vnni", "cpu:dotprod"):
        assert int8_vision.size_ratio(path, target) <= 1.2
