"""Small models with state, and ONNX Runtime with that state handed on by hand."""

import numpy as np
import onnxruntime
from small_models import model, normal

PAIRS = {"hidden": "next_hidden", "past": "present", "table": "next_table"}


def three_states():
    """One is replaced, one is appended to, and one is overwritten in part."""
    graph = """g (float[1,4] x, int64[1] place,
                  float[1,4] hidden, float[n,4] past, float[3,4] table)
            => (float[m,4] y, float[1,4] next_hidden, float[m,4] present, float[3,4] next_table) {
        mixed = Gemm(hidden, w, x)
        next_hidden = Tanh(mixed)
        present = Concat <axis = 0> (past, next_hidden)
        one = Constant <value_ints = [1]> ()
        row = Unsqueeze(place, one)
        next_table = ScatterND(table, row, x)
        sums = ReduceSum(next_table)
        y = Add(present, sums)
    }"""
    return model(graph, w=normal(4, 4))


def first_states():
    return {
        name: np.zeros((rows, 4), np.float32) for name, rows in zip(PAIRS, (1, 0, 3), strict=True)
    }


def steps(count):
    return [{"x": normal(1, 4, seed=i), "place": np.array([i % 3])} for i in range(count)]


def by_hand(proto, pairs, states, feeds):
    """The other outputs of each run."""
    session = onnxruntime.InferenceSession(proto.SerializeToString())
    names, results = [output.name for output in session.get_outputs()], []
    for feed in feeds:
        outputs = dict(zip(names, session.run(None, feed | states), strict=True))
        states = {name: outputs.pop(output) for name, output in pairs.items()}
        results.append(outputs)
    return results
