"""Branches, loops, sequences, functions and sizes from data, against ONNX Runtime."""

import subprocess
import sys

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx_cases import assert_same, emit, f32, i64, noise

import trivet

YES, NO = np.array(True), np.array(False)


def parse(text, opset=18):
    return onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}, "my": 1]> {text}')


def agree(model, *feeds):
    """One compiled model serves all feeds, at every level, and after being saved."""
    quiet = onnxruntime.SessionOptions()
    quiet.log_severity_level = 3
    oracle = onnxruntime.InferenceSession(model.SerializeToString(), quiet)
    for level in (0, 1, 3):
        compiled = trivet.compile(model, opt_level=level)
        for feed in feeds:
            for ours, theirs in zip(
                compiled.run(feed).values(), oracle.run(None, feed), strict=True
            ):
                assert_same(ours, theirs, rtol=1e-4, atol=1e-5)
    return compiled


BRANCH = """g (bool c, float[n,3] x) => (float[?,3] y, float[?,?] z) {
  t = Relu(x)
  y, u = If(c) <
    then_branch = a () => (float[?,3] p, float[?,3] q) {
        p = Concat<axis=0>(t, x)  q = Identity(x) },
    else_branch = b () => (float[?,3] p, float[?,3] q) {
      p = Constant<value = float[1,3] {1, 2, 3}>()
      q = Neg(t)
    }>
  v = Transpose(u)
  z = MatMul(y, v)
}"""

COUNTED = """g (int64 n, float[b,4] x) => (float[b,4] y, float[?,b,4] rows)
  <float[4,4] w = {0.1, 0.2, 0.3, 0.4, -0.5, 0.6, 0.7, 0.8,
      0.9, -1, 0.1, 0.2, 0.3, 0.4, -0.5, 0.6}> {
  y, rows = Loop(n, "", x)
      <body = b (int64 i, bool c, float[b,4] h) => (bool d, float[b,4] k, float[b,4] r) {
    d = Identity(c)
    f = Cast<to=1>(i)
    p = MatMul(h, w)
    q = Add(p, f)
    k = Sin(q)
    r = Add(h, x)
  }>
}"""


def test_branches_may_differ_in_size():
    feeds = [{"c": c, "x": noise(n, 3)} for c in (YES, NO, YES) for n in (2, 5)]
    agree(parse(BRANCH), *feeds)


def test_a_known_condition_leaves_no_branch():
    model = trivet.compile(parse(BRANCH), params={"c": NO}, executor="graph")
    assert_same(model(noise(2, 3))[0], f32([[1, 2, 3]]))


def test_the_graph_executor_says_why_it_cannot_run_a_model():
    with pytest.raises(trivet.InputError, match=r'node "y" \(If\) branches or loops.*"vm"'):
        trivet.compile(parse(BRANCH), executor="graph")
    sized = parse("g (int64[2] s) => (float[?,?] y) { y = ConstantOfShape(s) }")
    with pytest.raises(trivet.InputError, match=r"\(ConstantOfShape\) has a size that depends on"):
        trivet.compile(sized, executor="graph")


def test_a_counted_loop_stacks_its_rows(tmp_path):
    model = agree(parse(COUNTED), *({"n": i64(n), "x": noise(b, 4)} for n, b in [(1, 2), (9, 3)]))
    model.save(tmp_path / "loop.trivet")
    x = noise(2, 4)
    for n in (0, -3):
        y, rows = trivet.load(tmp_path / "loop.trivet")(i64(n), x)
        assert_same(y, x)
        assert not np.shares_memory(y, x)
        assert rows.shape == (0, 2, 4)


def test_weights_are_packed_inside_a_loop(tmp_path):
    text = emit(parse(COUNTED), "graph", tmp_path)
    assert "columns=[4]" in text[text.index("loop(") :]


def test_the_text_form_of_control_flow_parses_back(tmp_path):
    feed = {"c": YES, "x": noise(2, 3)}
    again = trivet.compile(emit(parse(BRANCH), "graph", tmp_path).encode())
    assert_same(again.run(feed)["z"], trivet.compile(parse(BRANCH)).run(feed)["z"])


def test_a_while_loop_with_a_growing_state():
    model = parse("""g (float limit, float[n] x) => (float[?] y, int64[?,1] lengths) {
      s = ReduceSum<keepdims=0>(x)
      go = Less(s, limit)
      y, lengths = Loop("", go, x)
          <body = b (int64 i, bool c, float[?] v) => (bool d, float[?] w, int64[1] k) {
        top = ReduceMax(v)
        next = Add(top, top)
        w = Concat<axis=0>(v, next)
        k = Shape(w)
        total = ReduceSum<keepdims=0>(w)
        d = Less(total, limit)
      }>
    }""")
    agree(model, *({"limit": f32(top), "x": f32([1] * n)} for top, n in [(3, 1), (1e6, 2), (9, 4)]))


def test_states_may_change_places_and_sizes():
    model = parse("""g (int64 n, float[2] x, float[3] y) => (float[?] a, float[?] b) {
      a, b = Loop(n, "", x, y)
          <body = b (int64 i, bool c, float[?] p, float[?] q) => (bool d, float[?] r, float[?] s) {
        d = Identity(c)
        r = Identity(q)
        s = Neg(p)
      }>
    }""")
    agree(model, *({"n": i64(n), "x": noise(2), "y": noise(3)} for n in range(4)))


def test_nested_control_flow_sees_the_outermost_names():
    model = parse("""g (int64 n, float[k] x) => (float[k] y) <int64 two = {2}, int64 zero = {0}> {
      e = Exp(x)
      y = Loop(n, "", x) <body = outer (int64 i, bool c, float[k] a) => (bool d, float[k] r) {
        d = Identity(c)
        r = Loop(i, "", a) <body = inner (int64 j, bool c2, float[k] b) => (bool d2, float[k] s) {
          d2 = Identity(c2)
          m = Mod(j, two)
          even = Equal(m, zero)
          s = If(even) <then_branch = t () => (float[k] u) { u = Add(b, e) },
                        else_branch = f () => (float[k] u) { v = Gather(x, j)  u = Mul(b, v) }>
        }>
      }>
    }""")
    compiled = agree(model, *({"n": i64(n), "x": noise(6)} for n in (0, 1, 5)))
    with pytest.raises(trivet.InputError, match=r'"v" \(Gather\): index 3 is out of range'):
        compiled(i64(5), noise(2))
    assert compiled(i64(2), noise(2)).shape == (2,)


def test_rows_whose_size_only_the_body_knows():
    model = parse("""g (int64[?,1] sizes, int64 n) => (float[?,?] rows) {
      rows = Loop(n, "") <body = b (int64 i, bool c) => (bool d, float[?] r) {
        d = Identity(c)
        s = Gather(sizes, i)
        r = ConstantOfShape<value = float[1] {7}>(s)
      }>
    }""")
    compiled = agree(model, {"sizes": i64([[3], [3]]), "n": i64(2)})
    with pytest.raises(trivet.InputError, match="cannot be stacked: a size changes from 3 to 2"):
        compiled(i64([[3], [2]]), i64(2))


def test_a_long_loop_runs_in_flat_memory(tmp_path):
    model = parse("""g (int64 n, float[65536] x) => (float[65536] y) {
      y = Loop(n, "", x) <body = b (int64 i, bool c, float[65536] v) => (bool d, float[65536] w) {
        d = Identity(c)
        m = ReduceMean(v)
        t = Sub(v, m)
        w = Abs(t)
      }>
    }""")
    trivet.compile(model).save(tmp_path / "loop.trivet")
    script = f"""
import resource, numpy as np, trivet
model = trivet.load({str(tmp_path / "loop.trivet")!r})
for n in (4, 4, 4000):
    model(np.array(n), np.ones(65536, np.float32))
    print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
"""
    _, short, long = map(int, subprocess.check_output([sys.executable, "-c", script]).split())
    assert long - short < 4096  # KiB, where keeping each state would take a gigabyte.


def test_an_endless_loop_can_be_interrupted():
    script = """
import signal, onnx, numpy as np, trivet
model = trivet.compile(onnx.parser.parse_model('''<ir_version: 10, opset_import: ["": 18]>
  g (float x) => (float y) {
    y = Loop("", "", x) <body = b (int64 i, bool c, float v) => (bool c, float v) {}>
  }'''))
signal.signal(signal.SIGALRM, signal.default_int_handler)
signal.setitimer(signal.ITIMER_REAL, 0.1)
try:
    model(np.float32(1))
except KeyboardInterrupt:
    print("stopped")
"""
    assert subprocess.check_output([sys.executable, "-c", script], timeout=60) == b"stopped\n"


def test_scan_along_any_axis_in_either_direction():
    model = parse("""g (float[b] s, float[b,t] x, float[t,b] w)
        => (float[b] y, float[b,t] p, float[t,b] q) {
      y, p, q = Scan(s, x, w) <num_scan_inputs = 2, scan_input_axes = [-1, 0],
          scan_input_directions = [1, 0], scan_output_axes = [1, 0],
              scan_output_directions = [0, 1],
          body = b (float[b] h, float[b] u, float[b] v) => (float[b] k, float[b] r, float[b] z) {
        m = Mul(h, u)
        k = Add(m, v)
        r = Identity(k)
        z = Neg(h)
      }>
    }""")
    agree(
        model, *({"s": noise(b), "x": noise(b, t), "w": noise(t, b)} for b, t in [(2, 5), (3, 1)])
    )


def test_the_first_scan_takes_a_length_for_each_of_a_batch():
    model = parse(
        """g (int64[2] n, float[2,3] s, float[2,4,3] x) => (float[2,3] y, float[2,4,3] p) {
          y, p = Scan(n, s, x) <num_scan_inputs = 1, directions = [1],
              body = b (float[3] h, float[3] u) => (float[3] k, float[3] r) {
                  k = Add(h, u)  r = Neg(k) }>
        }""",
        opset=8,
    )
    agree(model, {"n": i64([4, 2]), "s": noise(2, 3), "x": noise(2, 4, 3)})


def test_sequences_of_static_length():
    model = parse("""g (float[n,5] x, int64 k) => (float[n,?] y, float[?,n] z, float[n] e, int64 l)
      <int64 two = {2}, int64 three = {3}, int64 first = {0}, int64 one = {1}> {
      pieces = SplitToSequence<axis=1>(x, two)
      fewer = SequenceErase(pieces, first)
      more = SequenceInsert(fewer, x, first)
      mapped = SequenceMap(more, x) <body = m (float[n,?] p, float[n,5] all) => (float[n,?] r) {
        top = ReduceMax(all)
        r = Mul(p, top)
      }>
      y = ConcatFromSequence<axis=1>(mapped)
      columns = SplitToSequence<axis=1, keepdims=0>(x, one)
      e = SequenceAt(columns, k)
      none = SequenceEmpty()
      made = Loop(three, "", none)
          <body = b (int64 i, bool c, seq(float[n]) s) => (bool d, seq(float[n]) t) {
        d = Identity(c)
        column = SequenceAt(columns, i)
        t = SequenceInsert(s, column)
      }>
      z = ConcatFromSequence<axis=0, new_axis=1>(made)
      l = SequenceLength(made)
    }""")
    agree(model, *({"x": noise(n, 5), "k": i64(k)} for n, k in [(1, 4), (3, -2)]))


def test_functions_with_attributes_defaults_and_calls_of_their_own():
    model = parse("""g (float[n] x, bool c) => (float[n] y, float[n] z) {
      y = my.Twice<slope = 0.5>(x, c)
      z = my.Leak(x)
    }
    <domain: "my", opset_import: ["": 18]>
    Leak <a: float = 0.25> (x) => (y) { y = LeakyRelu<alpha: float = @a>(x) }
    <domain: "my", opset_import: ["": 18, "my": 1]>
    Twice <slope> (x, c) => (y) {
      t = my.Leak<a: float = @slope>(x)
      y = If(c) <then_branch = p () => (float[n] u) { u = LeakyRelu<alpha: float = @slope>(t) },
                 else_branch = q () => (float[n] u) { u = Identity(t) }>
    }""")
    compiled = trivet.compile(model)
    for c, y in [(YES, [-2, 1]), (NO, [-4, 1])]:
        assert_same(np.stack(compiled(f32([-8, 1]), c)), f32([y, [-2, 1]]))


def test_a_function_that_calls_itself_is_refused():
    model = parse("""g (float x) => (float y) { y = my.F(x) }
      <domain: "my", opset_import: ["": 18, "my": 1]> F (x) => (y) { y = my.F(x) }""")
    with pytest.raises(trivet.ModelError, match="nested more than 64 deep"):
        trivet.compile(model)


def test_shapes_from_data_keep_their_special_entries():
    model = parse("g (float[n,6] x, int64[3] s) => (float[?,?,?] y) { y = Reshape(x, s) }")
    shapes = [[0, 2, 3], [-1, 4, 1], [3, 0, -1], [1, 1, 36]]
    compiled = agree(model, *({"x": noise(6, 6), "s": i64(s)} for s in shapes))
    with pytest.raises(trivet.InputError, match=r"\[6,6\] cannot be reshaped to \[5,1,1\]"):
        compiled(noise(6, 6), i64([5, 1, 1]))
    with pytest.raises(trivet.InputError, match="a size cannot be -2"):
        compiled(noise(6, 6), i64([-2, 1, 18]))


def test_bounds_from_data():
    model = parse("g (float[n] x, int64[1] a, int64[1] b) => (float[?] y) { y = Slice(x, a, b) }")
    most = np.iinfo(np.int64)
    bounds = [(1, 4), (-3, most.max), (most.min, -1), (5, 2)]
    agree(model, *({"x": noise(7), "a": i64([a]), "b": i64([b])} for a, b in bounds))
    model = parse("g (int64 a, int64 b, int64 d) => (int64[?] y) { y = Range(a, b, d) }")
    ranges = [(0, 5, 2), (2**50, 2**50 - 7, -3), (4, 4, 1), (4, 1, 2)]
    compiled = agree(model, *({"a": i64(a), "b": i64(b), "d": i64(d)} for a, b, d in ranges))
    with pytest.raises(trivet.InputError, match="a step cannot be 0"):
        compiled(i64(0), i64(3), i64(0))


def test_a_size_that_passes_through_floats():
    model = parse("""g (float[n] x) => (float[?] y) <float k = {1.5}> {
      s = Shape(x)
      f = Cast<to=1>(s)
      m = Mul(f, k)
      t = Cast<to=7>(m)
      y = ConstantOfShape(t)
    }""")
    agree(model, {"x": noise(3)}, {"x": noise(8)})


def test_the_error_names_the_input_that_decides_an_axis():
    model = parse("""g (bool c, float[2,3] x, int64[1] a, int64[1] other) => (float[?,?,?] y) {
      minus = Neg(a)
      y = If(c) <then_branch = p () => (float[?,?,?] u) { u = Unsqueeze(x, minus) },
                 else_branch = q () => (float[?,?,?] u) { u = Unsqueeze(x, a) }>
    }""")
    with pytest.raises(trivet.ModelError, match=r'"axes" must .*: bind the input "a" with params='):
        trivet.compile(model)
    assert trivet.compile(model, params={"a": i64([1])})(YES, noise(2, 3), i64([0])).ndim == 3


def test_the_error_names_the_size_that_decides_a_rank():
    model = parse("""g (float[n,3] x) => (float[?] y) <int64[1] zero = {0}, int64[1] one = {1}> {
      rows = Shape<end=1>(x)
      c = Equal(rows, one)
      y = If(c) <then_branch = p () => (float[3] u) { u = Squeeze(x, zero) },
                 else_branch = q () => (float[n,3] u) { u = Identity(x) }>
    }""")
    with pytest.raises(trivet.ModelError, match=r'rank 1.*rank 2.*fix the size "n" with dims='):
        trivet.compile(model)
    assert trivet.compile(model, dims={"n": 1})(noise(1, 3)).shape == (3,)


def test_three_unsupported_nodes_are_listed_in_one_error():
    model = parse("""g (bool c, float[4] x) => (float[4] y, float[4] z, float[4] w) {
      a = my.First(x)
      y = Relu(a)
      z = If(c) <then_branch = p () => (float[4] u) { u = my.Second(x) },
                 else_branch = q () => (float[4] u) { u = Identity(y) }>
      w = Relu<third = 1>(x)
    }""")
    with pytest.raises(trivet.ModelError) as error:
        trivet.compile(model)
    assert str(error.value).splitlines() == [
        "the model uses operators that are not supported:",
        '  "my.First" in node "a"',
        '  "my.Second" in node "u"',
        'node "w" (Relu): attribute "third" is not supported at opset 18',
    ]


def test_each_iteration_draws_its_own_random_numbers():
    model = parse("""g (int64 n) => (float[?,4] y) {
      y = Loop(n, "") <body = b (int64 i, bool c) => (bool c, float[4] r) {
        r = RandomUniform<shape = [4]>()
      }>
    }""")
    assert np.unique(trivet.compile(model)(i64(5))).size == 20


def test_inspect_says_why_a_model_needs_the_vm(tmp_path):
    onnx.save(parse(COUNTED), tmp_path / "loop.onnx")
    text = subprocess.check_output(["trivet", "inspect", tmp_path / "loop.onnx"], text=True)
    assert "FLOPs         depends on the data" in text
    assert 'needs the VM  node "y" (Loop) branches or loops' in text


def loop_over(state, body, inputs="int64 n, float[3] x", constants=""):
    """A loop of `n` iterations, whose `body` takes `i` and `h` to `k`."""
    return parse(f"""g ({inputs}) => (float[] y) <{state}, int64 zero = {{0}}{constants}> {{
      y = Loop(n, "", s) <body = b (int64 i, bool c, float[] h) => (bool d, float[] k) {{
        d = Identity(c)
        {body}
      }}>
    }}""")


def choice(test, then, otherwise, output="k"):
    return f"""{output} = If({test}) <then_branch = t () => (float[] p) {{ {then} }},
                                      else_branch = e () => (float[] q) {{ {otherwise} }}>"""


def counts(*numbers):
    return [{"n": i64(n), "x": noise(3)} for n in numbers]


@pytest.mark.parametrize(
    ("dtype", "to", "factor"), [("int32", 6, 1103515245), ("int64", 7, 6364136223846793005)]
)
def test_arithmetic_on_the_iterations_number_wraps(dtype, to, factor):
    body = f"j = Cast<to={to}>(i)  m = Mul(j, factor)  low = Less(m, nought) "
    body += choice("low", "p = Add(h, x)", "q = Neg(h)")
    constants = f", {dtype} factor = {{{factor}}}, {dtype} nought = {{0}}"
    agree(loop_over("float[3] s = {1, 2, 3}", body, constants=constants), *counts(3, 9))


def test_a_state_that_starts_empty_and_is_read_from_the_second_iteration_on():
    body = "later = Greater(i, zero) "
    body += choice("later", "l = Gather(h, last)  p = Add(l, x)", "q = Identity(x)", "u")
    body += " k = Concat<axis=0>(h, u)"
    agree(loop_over("float[0] s = {}", body, constants=", int64[1] last = {-1}"), *counts(1, 4))


def test_code_whose_sizes_do_not_fit_is_an_error_only_if_it_runs():
    inputs = "int64 n, float[0] x"
    model = loop_over("float s = {1}", "r = Gather(x, i)  k = Add(h, r)", inputs)
    compiled = agree(model, {"n": i64(0), "x": noise(0)})
    with pytest.raises(trivet.InputError, match=r'"r" \(Gather\): index .* out of range'):
        compiled(i64(1), noise(0))
    sides = choice("c", "p = Gather(x, zero)", "q = Constant<value_float=2.0>()", "y")
    model = parse(f"g (bool c, float[0] x) => (float y) <int64 zero = {{0}}> {{ {sides} }}")
    compiled = agree(model, {"c": NO, "x": noise(0)})
    with pytest.raises(trivet.InputError, match=r'"p" \(Gather\): index 0 is out of range'):
        compiled(YES, noise(0))


def test_a_sum_that_starts_as_a_scalar():
    body = "f = Cast<to=1>(i)  m = Mul(x, f)  k = Add(h, m)"
    compiled = agree(loop_over("float s = {5}", body), *counts(1, 2, 6))
    with pytest.raises(trivet.InputError, match="with no iterations, a result would have another"):
        compiled(i64(0), noise(3))


def test_torchscripts_placeholder_takes_the_other_sides_rank():
    body = "skip = Equal(i, zero) "
    body += choice("skip", "p = Constant<value = float {0}>()", "q = Add(h, x)", "u")
    body += " " + choice("skip", "p = Identity(h)", "q = Identity(u)")
    agree(loop_over("float[3] s = {1, 2, 3}", body), *counts(1, 3))


def test_a_loop_over_a_ragged_sequence():
    model = parse("""g (float[2] x, float[3] w) => (float y) <float s = {0}> {
      both = SequenceConstruct(x, w)
      n = SequenceLength(both)
      y = Loop(n, "", s) <body = b (int64 i, bool c, float h) => (bool d, float k) {
        d = Identity(c)
        a = SequenceAt(both, i)
        total = ReduceSum<keepdims=0>(a)
        k = Add(h, total)
      }>
    }""")
    agree(model, {"x": noise(2), "w": noise(3)})


def test_sibling_subgraphs_draw_their_own_random_numbers():
    sides = [choice("c", "p = RandomNormalLike(x)", "q = Neg(x)", name) for name in "yz"]
    model = parse(f"g (bool c, float[4] x) => (float[4] y, float[4] z) {{ {' '.join(sides)} }}")
    assert np.unique(trivet.compile(model)(YES, noise(4))).size == 8
