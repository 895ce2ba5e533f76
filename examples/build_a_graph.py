"""Builds a small text classifier with `trivet.Graph`, and checks it against NumPy."""

import numpy as np

import trivet
from trivet import ops

rng = np.random.default_rng(0)
table = rng.standard_normal((1000, 64), dtype=np.float32)
weights = rng.standard_normal((64, 3), dtype=np.float32)

graph = trivet.Graph()
ids = graph.input("ids", ("batch", "seq"), "int64")
with graph.named("pooling"):  # Errors and profiles will use this name.
    sentences = ops.take(graph.param("table", table), ids).mean(axis=1)
graph.output("scores", ops.tanh(sentences) @ graph.param("weights", weights) + 0.5)

model = trivet.compile(graph)  # Once, for every batch and length.
tokens = rng.integers(1000, size=(2, 7))
expected = np.tanh(table[tokens].mean(axis=1)) @ weights + 0.5
np.testing.assert_allclose(model(tokens), expected, atol=1e-5)

# A weight can stay an input, to be given in each call.
tunable = trivet.compile(graph, keep_inputs=["weights"])
np.testing.assert_allclose(tunable(tokens, 2 * weights), 2 * expected - 0.5, atol=1e-5)
print(model, tunable, sep="\n")
