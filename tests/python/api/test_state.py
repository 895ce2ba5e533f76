"""`state=` and streams."""

import pickle
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from small_models import linear, model, normal, run_python
from stateful_models import PAIRS, by_hand, first_states, steps, three_states

import trivet


@pytest.fixture(scope="module")
def compiled():
    return trivet.compile(three_states(), state=PAIRS)


def assert_follows(stream, feeds, first=None):
    expected = by_hand(three_states(), PAIRS, first_states() | (first or {}), feeds)
    for feed, outputs in zip(feeds, expected, strict=True):
        assert_allclose(stream(**feed), outputs["y"], atol=1e-5, strict=True)


@pytest.mark.parametrize("executor", ["graph", "vm"])
@pytest.mark.parametrize("level", [0, 3])
def test_each_run_starts_from_the_state_that_the_last_one_left(executor, level):
    stream = trivet.compile(
        three_states(), state=PAIRS, executor=executor, opt_level=level
    ).stream()
    assert_follows(stream, steps(40))
    stream.reset()
    assert_follows(stream, steps(3))


def test_the_states_are_neither_inputs_nor_outputs(compiled):
    assert [x.name for x in compiled.inputs + compiled.outputs] == ["x", "place", "y"]
    assert {x.name for x in compiled.states} == set(PAIRS)
    with pytest.raises(trivet.InputError, match="stream"):
        compiled(**steps(1)[0])


def test_streams_are_independent_on_any_threads(compiled):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda i: assert_follows(compiled.stream(), steps(200)[i:]), range(8)))


def test_params_give_the_first_values():
    first = {"hidden": normal(1, 4), "past": normal(2, 4), "table": normal(3, 4)}
    saved = pickle.dumps(trivet.compile(three_states(), state=PAIRS, params=first))
    stream = pickle.loads(saved).stream()
    for _ in range(2):
        assert_follows(stream, steps(4), first)
        stream.reset()


def test_a_refused_input_leaves_the_state_as_it_was(compiled):
    stream, clean = compiled.stream(), compiled.stream()
    for feed in steps(3):
        with pytest.raises(trivet.InputError, match="axis 0 must be 1"):
            stream(normal(2, 4), [0])
        assert_array_equal(stream(**feed), clean(**feed))


def test_a_fault_within_a_run_leaves_a_state_that_is_replaced_or_appended_to():
    graph = """g (float[1] x, int64[1] i, float[1] sum, float[n] past)
            => (float[1] y, float[1] next_sum, float[m] present) {
        next_sum = Add(sum, x)
        present = Concat <axis = 0> (past, next_sum)
        y = Gather(present, i)
    }"""
    stream = trivet.compile(model(graph), state={"sum": "next_sum", "past": "present"}).stream()
    assert stream([1.0], [0]) == 1
    with pytest.raises(trivet.InputError, match="Gather"):
        stream([100.0], [5])
    assert stream([2.0], [1]) == 3


def test_a_fault_after_overwriting_asks_for_a_reset():
    graph = """g (float[1] x, int64[1] at, int64[1] i, float[3] table)
            => (float[1] y, float[3] next) {
        next = ScatterElements(table, at, x)
        y = Gather(next, i)
    }"""
    stream = trivet.compile(model(graph), state={"table": "next"}).stream()
    assert stream([5.0], [1], [1]) == 5
    with pytest.raises(trivet.InputError, match="Gather"):
        stream([6.0], [2], [7])
    with pytest.raises(trivet.InputError, match="reset the stream"):
        stream([7.0], [0], [1])
    stream.reset()
    assert stream([7.0], [0], [1]) == 0


def running_sum():
    return model("""g (float[batch,2] x, float[batch,2] a, float[batch,2] b)
            => (float[batch,2] y, float[batch,2] next_a, float[batch,2] next_b) {
        next_a = Identity(b)
        next_b = Add(a, x)
        y = Identity(a)
    }""")


def test_states_may_trade_places_and_take_their_sizes_from_the_first_run():
    stream = trivet.compile(running_sum(), state={"a": "next_a", "b": "next_b"}).stream()
    assert [stream(np.full((3, 2), x, np.float32))[0, 0] for x in range(1, 7)] == [0, 0, 1, 2, 4, 6]
    with pytest.raises(trivet.InputError, match=r"\[3,2\].* reset the stream"):
        stream(normal(1, 2))
    stream.reset()
    assert stream(normal(1, 2)).shape == (1, 2)


@pytest.mark.parametrize(("given", "kept"), [("?", "?"), ("3", "n"), ("batch", "n")])
def test_a_state_that_is_broadcast_with_an_input_starts_as_large(given, kept):
    graph = f"""g (float[{given},2] x, float[{kept},2] sum) => (float[?,2] y, float[?,2] next) {{
        next = Add(x, sum)
        y = Neg(next)
    }}"""
    stream = trivet.compile(model(graph), state={"sum": "next"}).stream()
    for count in (1, 2):
        assert_array_equal(stream(normal(3, 2)), -count * normal(3, 2))


def test_a_past_that_grows_is_never_held_twice():
    script = """
        import resource, numpy as np, onnx, trivet
        graph = '''<ir_version: 9, opset_import: ["" : 17]>
            g (float[2,k,64] x, float[2,n,64] past) => (float y, float[2,m,64] present) {
                present = Concat <axis = 1> (past, x)
                y = ReduceMax <keepdims = 0> (present)
            }'''
        stream = trivet.compile(onnx.parser.parse_model(graph), state={"past": "present"}).stream()
        stream(x := np.ones((2, 20_000, 64), np.float32))
        before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        for _ in range(20):
            assert stream(x) == 1
        after = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        print((after - before) * 1024 / (20 * x.nbytes))
    """
    assert float(run_python(script)) < 1.2


@pytest.mark.parametrize(
    ("pairs", "cause"),
    [
        ({"nothing": "y"}, '"nothing", which is not among the model\'s inputs'),
        ({"hidden": "nothing"}, '"nothing", which is not among the model\'s outputs'),
        ({"hidden": "next_hidden", "x": "next_hidden"}, "twice"),
        ({"place": "next_hidden"}, "place"),
        ({"hidden": "next_table"}, "hidden"),
    ],
)
def test_pairs_that_do_not_fit_are_refused(pairs, cause):
    with pytest.raises(trivet.InputError, match=cause):
        trivet.compile(three_states(), state=pairs)


def test_a_model_without_state_has_streams_too():
    plain = trivet.compile(linear())
    assert_array_equal(plain.stream()(normal(2, 4)), plain(normal(2, 4)))


def test_the_cache_tells_the_pairs_apart(tmp_path):
    found = [
        trivet.compile(running_sum(), state=pairs, cache_dir=tmp_path).states[0].name
        for pairs in ({"a": "next_a"}, {"b": "next_a"})
    ]
    assert found == ["a", "b"]


def test_the_command_compiles_checks_and_times_a_model_with_state(tmp_path):
    onnx.save(three_states(), source := tmp_path / "three.onnx")
    flags = [part for pair in PAIRS.items() for part in ("--state", "=".join(pair))]
    subprocess.run(["trivet", "compile", source, *flags, "-o", tmp_path / "a.trivet"], check=True)
    assert_follows(trivet.load(tmp_path / "a.trivet").stream(), steps(3))
    assert "hidden" in subprocess.check_output(
        ["trivet", "inspect", tmp_path / "a.trivet"], text=True
    )
    subprocess.run(["trivet", "verify", source, *flags, "--dim", "n=2"], check=True)
    subprocess.run(["trivet", "bench", tmp_path / "a.trivet", "--repeat", "2"], check=True)
