"""Threads, forks and signals."""

import itertools
import pickle
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from small_models import layers, normal, run_python
from small_models import model as onnx_model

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


def alone(path, inputs):
    """The bits that one thread gives."""
    trivet.set_num_threads(1)
    loaded = trivet.load(path)
    answers = [loaded(x).tobytes() for x in inputs]
    trivet.set_num_threads(3)
    return answers


@pytest.mark.parametrize("executor", ["graph", "vm"])
def test_eight_threads_share_a_model(artifact, executor):
    inputs = [normal(1 + seed % 70, 200, seed=seed) for seed in range(200)]
    expected = alone(artifact, inputs)
    with ThreadPoolExecutor(8) as pool:
        outputs = pool.map(trivet.load(artifact, executor=executor), inputs)
    assert [y.tobytes() for y in outputs] == expected


def test_two_models_in_turn_and_their_pickles(artifact, tmp_path):
    trivet.compile(layers(3)).save(tmp_path / "other.trivet")
    paths, inputs = (artifact, tmp_path / "other.trivet"), [normal(n, 200) for n in (131, 1, 131)]
    expected = list(zip(*(alone(path, inputs) for path in paths), strict=True))
    models = [trivet.load(path) for path in paths]
    for pair in (models, pickle.loads(pickle.dumps(models))):
        assert [tuple(each(x).tobytes() for each in pair) for x in inputs] == expected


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


@pytest.mark.parametrize("busy_threads", [0, 4])
def test_fork(artifact, busy_threads):
    script = """
        import os, signal, sys, threading, trivet
        trivet.set_num_threads(1)
        model = trivet.load(sys.argv[1])
        inputs = model.sample_inputs({"batch": 131})
        expected = model(**inputs).tobytes()
        trivet.set_num_threads(3)
        def agrees(): return model(**inputs).tobytes() == expected
        def keep_running():
            while not done:
                model([[0.0] * 200])
        done, statuses = False, set()
        for _ in range(int(sys.argv[2])):
            threading.Thread(target=keep_running).start()
        for _ in range(10):
            statuses.add(int(not agrees()))
            if os.fork() == 0:
                signal.alarm(60)
                os._exit(not agrees())
            statuses.add(os.wait()[1])
        done = True
        print(statuses)
    """
    assert run_python(script, artifact, busy_threads) == "{0}"


def test_an_idle_process_is_never_woken(artifact):
    script = """
        import pathlib, sys, time, trivet
        trivet.set_num_threads(3)
        model = trivet.load(sys.argv[1])
        model.run(model.sample_inputs({"batch": 131}))
        for _ in range(1000):  # A worker takes its name only once it has had a core.
            workers = [task for task in pathlib.Path("/proc/self/task").iterdir()
                       if (task / "comm").read_text() == "trivet\\n"]
            if len(workers) >= 2:
                break
            time.sleep(0.01)
        def activity():
            time.sleep(0.3)
            lines = "".join((task / "status").read_text() for task in workers).splitlines()
            return [line for line in lines if "ctxt_switches" in line or line.startswith("State")]
        while "State:\\tR (running)" in (before := activity()):
            pass
        print(len(workers), before == activity())
    """
    assert run_python(script, artifact) == "2 True"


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


@pytest.mark.parametrize("call", ["compile", "verify"])
def test_signals_are_handled_during_a_compile(tmp_path, call):
    """As above. Each layer has a width, and so a kernel, of its own."""
    body = " ".join(f"x{i + 1} = MatMul(x{i}, w{i})" for i in range(200))
    weights = {f"w{i}": normal(8 + i, 9 + i) for i in range(200)}
    source = onnx_model(f"g (float[9,8] x0) => (float[9,208] x200) {{ {body} }}", **weights)
    (tmp_path / "long.onnx").write_bytes(source.SerializeToString())
    script = """
        import signal, sys, trivet
        handled = 0
        def handle(*_):
            global handled
            handled += 1
            if handled == 5:
                raise KeyboardInterrupt
            signal.setitimer(signal.ITIMER_REAL, 0.05)
        signal.signal(signal.SIGALRM, handle)
        try:
            handle()
            getattr(trivet, sys.argv[2])(sys.argv[1])
        except KeyboardInterrupt:
            print(trivet.cache_info().entries, trivet.compile("zoo:mlp").inputs[0].name)
    """
    assert run_python(script, tmp_path / "long.onnx", call) == "0 data"


@pytest.mark.parametrize("command", ["run", "bench"])
def test_ctrl_c_ends_the_command_and_its_children(tmp_path, command):
    endless = """g (float x) => (float y) {
        y = Loop("", "", x) <body = b (int64 i, bool c, float v) => (bool c, float v) {}>
    }"""
    trivet.compile(onnx_model(endless)).save(tmp_path / "endless.trivet")
    with subprocess.Popen(
        ["trivet", command, tmp_path / "endless.trivet"],
        stdout=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        time.sleep(0.5)
        process.send_signal(signal.SIGINT)
        process.communicate(timeout=30)  # The pipe closes only once every child has ended too.
    assert process.returncode == -signal.SIGINT
