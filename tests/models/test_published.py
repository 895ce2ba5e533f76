"""Models of many kinds against ONNX Runtime. The first run downloads and exports them."""

import numpy as np
import pytest

import trivet
from published import MODELS
from trivet._compare.answers import disagreement
from trivet._compare.engines import OnnxRuntime

# A voice's sizes depend on its data, since it decides how long each phoneme lasts.
NEED_THE_VM = {"piper"}


@pytest.mark.parametrize("name", MODELS)
def test_agrees_at_each_size(name):
    published = MODELS[name]
    model = trivet.compile(published.path(), executor="vm" if name in NEED_THE_VM else "graph")
    oracle = OnnxRuntime(published.setup())
    for sizes in published.sizes:
        inputs = published.inputs(sizes)
        fault = published.criterion(list(model.run(inputs).values()), oracle.run(inputs))
        assert fault is None, f"{fault}, at {sizes}"


def generate(run, inputs, steps):
    """Greedy decoding, which feeds each step's presents back as the next one's past."""
    past = [name for name in inputs if name.startswith("past")]
    for _ in range(steps):
        logits, *presents = outputs = run(inputs)
        yield outputs
        batch, length = inputs["attention_mask"].shape
        inputs = dict(zip(past, presents, strict=True)) | {
            "input_ids": logits[:, -1:].argmax(axis=-1),
            "attention_mask": np.ones((batch, length + 1), np.int64),
            "position_ids": np.full((batch, 1), length),
        }


@pytest.mark.parametrize("prompt", [1, 6])
def test_generation_from_an_empty_cache(prompt):
    published = MODELS["distilgpt2"]
    first = published.inputs({"batch": 1, "seq": prompt, "past": 0})
    model, oracle = trivet.compile(published.path()), OnnxRuntime(published.setup())
    ours = generate(lambda inputs: list(model.run(inputs).values()), first, 12)
    theirs = generate(oracle.run, first, 12)
    for step, (outputs, expected) in enumerate(zip(ours, theirs, strict=True)):
        assert outputs[1].shape[2] == prompt + step
        assert outputs[0][0, -1].argmax() == expected[0][0, -1].argmax()
        assert disagreement(outputs, expected) is None, f"at step {step}"
