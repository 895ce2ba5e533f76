"""Small models with the quantised operators of com.microsoft, and with 4-bit tensors."""

import ml_dtypes
import numpy as np
import onnx
from onnx_cases import f32, make_model, noise


def codes(dtype, *shape):
    limits = ml_dtypes.iinfo(dtype)
    drawn = np.random.default_rng(shape).integers(limits.min, limits.max, shape, endpoint=True)
    return drawn.astype(dtype)


def scales(*shape):
    return abs(noise(*shape)) / 50 + f32(0.002)


def with_domain(nodes, feed, weights):
    model = make_model(nodes, feed, weights, opset=21)
    model.opset_import.append(onnx.helper.make_opsetid("com.microsoft", 1))
    return model


def nbits(depth=80, columns=9, bits=4, block=32, level=0, zeros=None, rows=(2, 5)):
    """The nodes, feed and weights of a MatMulNBits. `zeros` is None, "packed" or "float"."""
    blocks = -(-depth // block)
    weights = {
        "b": codes(np.uint8, columns, blocks, block * bits // 8),
        "s": scales(columns, blocks) / f32(2**bits / 16),
        "bias": noise(columns),
    }
    if zeros == "packed":
        weights["z"] = codes(np.uint8, columns, -(-blocks * bits // 8))
    if zeros == "float":
        weights["z"] = noise(columns, blocks) + f32(7)
    sizes = f"K={depth}, N={columns}, bits={bits}, block_size={block}, accuracy_level={level}"
    z = "z" if zeros else '""'
    nodes = f'y = com.microsoft.MatMulNBits<{sizes}>(x, b, s, {z}, "", bias)'
    return nodes, {"x": noise(*rows, depth)}, weights


def block_gather(dtype=np.uint8, bits=4, has_zeros=True):
    packed = 8 // bits if dtype == np.uint8 else 1
    weights = {"t": codes(dtype, 11, 48 // packed), "s": scales(11, 3)}
    if has_zeros:
        weights["z"] = codes(dtype, 11, -(-3 // packed))
    operator = f"com.microsoft.GatherBlockQuantized<bits={bits}, block_size=16>"
    nodes = f"y = {operator}(t, ids, s{', z' * has_zeros})"
    return nodes, {"ids": np.array([[0, 10, -11], [4, 11, -12]])}, weights


def four_bit_weights(dtype=ml_dtypes.int4):
    weights = {"w": codes(dtype, 45, 7), "s": scales(3, 7), "z": codes(dtype, 3, 7)}
    nodes = "d = DequantizeLinear<axis=0, block_size=16>(w, s, z)  y = MatMul(x, d)"
    return nodes, {"x": noise(3, 45)}, weights


def integer_to_float(dtype=np.int8):
    weights = {"b": codes(dtype, 70, 24), "bs": scales(24), "bz": codes(dtype, 24), "c": noise(24)}
    feed = {"a": codes(np.uint8, 2, 3, 70), "s": f32(0.01), "z": np.array(9, np.uint8)}
    return "y = com.microsoft.MatMulIntegerToFloat(a, b, s, bs, z, bz, c)", feed, weights


def dynamic_matmul(dtype=np.int8):
    _, _, weights = integer_to_float(dtype)
    return "y = com.microsoft.DynamicQuantizeMatMul(x, b, bs, bz, c)", {"x": noise(5, 70)}, weights


def qgemm(requantises=False):
    weights = {"b": codes(np.int8, 24, 70), "bs": scales(24), "bz": np.zeros(24, np.int8)}
    weights |= {"s": f32(0.01), "z": np.uint8(120), "c": codes(np.int16, 24).astype(np.int32)}
    weights |= {"ys": f32(0.2), "yz": np.uint8(100)} if requantises else {}
    inputs = "a, s, z, b, bs, bz, c" + ", ys, yz" * requantises
    nodes = f"y = com.microsoft.QGemm<transA=1, transB=1, alpha=0.5>({inputs})"
    return nodes, {"a": codes(np.uint8, 70, 5)}, weights


def lstm(by_gate=True):
    shape = (2, 32) if by_gate else (2,)
    weights = {"w": codes(np.int8, 2, 5, 32), "r": codes(np.int8, 2, 8, 32), "b": noise(2, 64) / 4}
    # ONNX Runtime cannot make the weights unsigned if they share one tensor of zero points.
    weights |= {"s": scales(*shape) / 8} | {z: np.zeros(shape, np.int8) for z in ("wz", "rz")}
    operator = 'com.microsoft.DynamicQuantizeLSTM<hidden_size=8, direction="bidirectional">'
    nodes = f'y = {operator}(x, w, r, b, "", "", "", "", s, wz, s, rz)'
    return nodes, {"x": noise(6, 3, 5)}, weights


def one_of_each():
    """For the fuzzer to start from."""
    yield from (nbits(40, 3, level=4, zeros="packed"), nbits(20, 3, 8, 16), nbits(zeros="float"))
    yield from (block_gather(), block_gather(ml_dtypes.int4), four_bit_weights())
    yield from (integer_to_float(), dynamic_matmul(), qgemm(), qgemm(True), lstm())
