"""Threads, forks and signals."""

import itertools
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from numpy.testing import assert_array_equal
from small_models import layers, normal, run_python

import trivet


@pytest.fixture(scope="module")
def artifact(tmp_path_factory):
    path = tmp_path_factory.mktemp("threads") / "layers.trivet"
    trivet.compile(layers(20)).save(path)
    return path


@pytest.fixture(autouse=True)
def restore_settings():
    threads, interval = trivet.get_num_threads(), sys.getswitchinterval()
    yield
    trivet.set_num_threads(threads)
    sys.setswitchinterval(interval)


def test_thread_count():
    trivet.set_num_threads(3)
    with pytest.raises(trivet.InputError):
        trivet.set_num_threads(0)
    assert trivet.get_num_threads() == 3


@pytest.mark.parametrize("batch", [1, 131])
def test_equal_bits_with_any_threads_and_executor(artifact, batch):
    x = normal(batch, 200)
    answers = set()
    for threads, executor in itertools.product([1, 2, 3, 7], ["graph", "vm"]):
        trivet.set_num_threads(threads)
        answers.add(trivet.load(artifact, executor=executor)(x).tobytes())
    assert len(answers) == 1


@pytest.mark.parametrize("executor", ["graph", "vm"])
def test_threads_share_a_model(artifact, executor):
    model = trivet.load(artifact, executor=executor)
    inputs = [normal(1 + 9 * (seed % 5), 200, seed=seed) for seed in range(100)]
    with ThreadPoolExecutor(4) as pool:
        outputs = list(pool.map(model, inputs))
    for x, output in zip(inputs, outputs, strict=True):
        assert_array_equal(output, model(x))


def test_threads_compile_at_once():
    with ThreadPoolExecutor(3) as pool:
        models = list(pool.map(trivet.compile, [layers(2)] * 3))
    assert len({model(normal(5, 200)).tobytes() for model in models}) == 1


def test_a_run_releases_the_gil(artifact):
    model, x = trivet.load(artifact), normal(2000, 200)
    finished = []
    sys.setswitchinterval(1000)  # Now a thread keeps the GIL until it gives it up.
    thread = threading.Thread(target=lambda: finished.append(model(x)))
    thread.start()
    ran_meanwhile = not finished
    thread.join()
    assert ran_meanwhile
    assert finished


def test_fork(artifact):
    script = """
        import os, signal, sys, trivet
        trivet.set_num_threads(3)
        model = trivet.load(sys.argv[1])
        inputs = model.sample_inputs({"batch": 131})
        expected = model(**inputs)
        if os.fork() == 0:
            signal.alarm(60)
            os._exit(0 if (model(**inputs) == expected).all() else 1)
        print(os.wait()[1], (model(**inputs) == expected).all())
    """
    assert run_python(script, artifact) == "0 True"


def test_rare_calls_of_a_small_model_wake_no_worker():
    script = """
        import pathlib, re, time, trivet
        trivet.set_num_threads(2)
        model = trivet.compile("zoo:mlp", shapes={"data": ("batch", 1, 28, 28)})
        def naps():
            "How often the worker has gone to sleep, once it is asleep."
            while True:
                time.sleep(0.05)
                for task in pathlib.Path("/proc/self/task").iterdir():
                    status = (task / "status").read_text()
                    if re.match(r"Name:\\ttrivet\\n.*State:\\tS", status, re.DOTALL):
                        return int(re.findall(r"\\nvoluntary_ctxt_switches:\\t(\\d+)", status)[0])
        counts = []
        for batch in (100, 1, 1, 100):
            model.run(model.sample_inputs({"batch": batch}))
            counts.append(naps())
        print(counts[0] == counts[2] < counts[3])
    """
    assert run_python(script) == "True"


def test_ctrl_c_ends_a_benchmark(artifact):
    script = """
        import os, signal, sys, threading, trivet
        model = trivet.load(sys.argv[1])
        signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
            model.benchmark(dims={"batch": 1}, min_repeat_ms=1e6)
        except KeyboardInterrupt:
            print(model([[0.0] * 200]).shape)
    """
    assert run_python(script, artifact) == "(1, 200)"


def test_signals_are_handled_during_a_run(tmp_path):
    """The handler sets each next alarm, so it gets to raise only if it runs inside the call."""
    trivet.compile(layers(200)).save(tmp_path / "long.trivet")
    script = """
        import signal, sys, trivet
        trivet.set_num_threads(1)
        model = trivet.load(sys.argv[1])
        inputs = model.sample_inputs({"batch": 30_000})
        handled = 0
        def handle(*_):
            global handled
            handled += 1
            if handled == 3:
                raise KeyboardInterrupt
            signal.setitimer(signal.ITIMER_REAL, 0.05)
        signal.signal(signal.SIGALRM, handle)
        try:
            handle()
            model.run(inputs)
        except KeyboardInterrupt:
            print("interrupted")
    """
    assert run_python(script, tmp_path / "long.trivet") == "interrupted"
