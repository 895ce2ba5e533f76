"""Compiles a BERT classifier that GluonNLP exported, with fast math, checks it and times it.

It needs no MXNet. To time MXNet itself, see `trivet-compare` in docs/guide/measuring.md.
"""

import argparse

import numpy as np

import trivet

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("symbol", help="a -symbol.json, with its .params beside it")
parser.add_argument("sample", help='an .npz with "input data0" to "input data2", and "output 0"')
parser.add_argument("--target", default="cpu", help='such as "cpu:avx2"')
args = parser.parse_args()

# The files have no shapes. With names for the sizes, one compilation serves them all.
shapes = {"data0": ("batch", "seq"), "data1": ("batch", "seq"), "data2": ("batch",)}
model = trivet.compile(args.symbol, shapes=shapes, target=args.target, fast_math=True)

sample = np.load(args.sample)
inputs = {name: sample[f"input {name}"] for name in shapes}
np.testing.assert_allclose(model(**inputs), sample["output 0"], rtol=1e-3, atol=1e-3)
batch, length = inputs["data0"].shape
print(f"{batch}x{length} agrees with MXNet, and takes {model.benchmark(inputs).mean * 1e3:.3f} ms")
