"""`Model.profile`: its figures, its table, its trace and its page."""

import json
import re
import shutil
import subprocess
from html.parser import HTMLParser
from itertools import pairwise

import numpy as np
import pytest
import small_models
from small_models import normal

import trivet

LAYERS, BATCH, WIDTH = 3, 8, 200
HOSTILE = [
    "</script><script>document.title='taken'</script>",
    "<!--<script><img src=x onerror=document.title='taken'>",
    'PROFILE_JSON &amp; " (Add) \\ \u2028 名',
    "line\nbreak \x1b[2J NOT_UTF8",
]

LOOP = """g (int64 n, bool c, float[4] x) => (float[4] y) {
    y = If(c) <
        then_branch = t () => (float[4] a) {
            a = Loop(n, "", x) <body = b (int64 i, bool go, float[4] h) => (bool on, float[4] k) {
                on = Identity(go)
                k = Tanh(h)
            }>
        },
        else_branch = e () => (float[4] z) { z = Exp(x) }>
}"""


@pytest.fixture(scope="module", params=["graph", "vm"])
def layers(request):
    source = small_models.layers(LAYERS, WIDTH)
    for i, node in enumerate(source.graph.node):
        node.name = f"/layer.{i // 2}/mix/{node.op_type}"
    return trivet.compile(source, executor=request.param).profile(dims={"batch": BATCH})


@pytest.fixture(scope="module")
def hostile():
    """Each node is a kernel, and each has a name that tries to get out of its place."""
    source = small_models.model(
        """g (float[300,40] x) => (float[300,40] y) {
        a = Exp(x) b = MatMul(a, w) c = Neg(b) y = Tanh(c)
    }""",
        w=normal(40, 40),
    )
    for node, name in zip(source.graph.node, HOSTILE, strict=True):
        node.name = name
    source.graph.input[0].name = source.graph.node[0].input[0] = HOSTILE[0]
    content = source.SerializeToString().replace(b"NOT_UTF8", b"\xff\xc0\x80\xed\xa0\x80\xfe\xfe")
    return trivet.compile(content, opt_level=0).profile()


def row_of(rows, operator):
    (row,) = (row for row in rows if any(it.endswith(f"({operator})") for it in row.sources))
    return row


def events_of(profile, folder):
    profile.save_trace(folder / "trace.json")
    return json.loads((folder / "trace.json").read_text(encoding="utf-8"))["traceEvents"]


class Page(HTMLParser):
    """Each element's tag, attributes and leading text, in order."""

    def __init__(self, text):
        super().__init__()
        self.elements = []
        self.feed(text)

    def handle_starttag(self, tag, attrs):
        self.elements.append({**dict(attrs), "tag": tag, "text": ""})

    def handle_data(self, data):
        if self.elements:
            self.elements[-1]["text"] += data

    def data(self, name):
        return json.loads(next(it["text"] for it in self.elements if it.get("id") == name))


def test_kernels_sum_their_launches(layers):
    assert [row.sources for row in layers.launches] == [
        (f'node "/layer.{i}/mix/{op}" ({op})',)
        for i in range(LAYERS)
        for op in ("MatMul", "Softmax")
    ]
    product = row_of(layers.kernels, "MatMul")
    assert product.calls == len(product.sources) == LAYERS
    assert product.flops == LAYERS * 2 * BATCH * WIDTH * WIDTH
    assert product.time == pytest.approx(sum(row.time for row in layers.launches[::2]))
    assert row_of(layers.kernels, "Softmax").bytes == LAYERS * 2 * BATCH * WIDTH * 4
    assert layers.kernels == sorted(layers.kernels, key=lambda row: -row.time)


def test_rates_follow_from_times_and_limits(layers):
    limits = layers.limits
    assert limits.threads == trivet.get_num_threads()
    assert min(limits.gflops, limits.tile_gflops, limits.gbps) > 0
    for rows in (layers.kernels, layers.launches):
        for row in rows:
            assert row.share == pytest.approx(row.time / sum(it.time for it in rows))
            assert row.gflops == pytest.approx(row.flops / row.time / 1e9)
            assert row.gbps == pytest.approx(row.bytes / row.time / 1e9)
            arithmetic, memory = row.flops / limits.gflops / 1e9, row.bytes / limits.gbps / 1e9
            assert row.memory_bound == (memory > arithmetic)
            assert row.limit_share == pytest.approx(max(arithmetic, memory) / row.time)


def test_the_table_has_a_line_per_kernel(layers):
    heading, *lines, total = str(layers).split("\n\n")[0].splitlines()
    assert {"share", "GFLOP/s", "GB/s"} <= set(heading.split())
    for line, row in zip(lines, layers.kernels, strict=True):
        assert line.split()[:2] == [row.kernel, str(LAYERS)]
        assert line.split()[3:6] == [f"{row.share:.1%}", f"{row.gflops:.1f}", f"{row.gbps:.1f}"]
        assert re.search(r"  (MatMul|Softmax): /layer\.\*/mix$", line)
    assert total.split()[:2] == ["all", str(2 * LAYERS)]
    assert f"FMA {layers.limits.gflops:.1f} GFLOP/s" in str(layers)


def test_a_long_table_sums_its_tail():
    inputs, outputs = (", ".join(f"float[{n}] {it}{n}" for n in range(1, 46)) for it in "xy")
    body = " ".join(f"y{n} = Neg(x{n})" for n in range(1, 46))
    profile = trivet.compile(
        small_models.model(f"g ({inputs}) => ({outputs}) {{ {body} }}")
    ).profile()
    assert len(profile.kernels) == 45
    assert str(profile).splitlines()[41].split()[:3] == ["5", "more", "5"]


def test_a_merged_node_shows_each_scope():
    source = small_models.linear()
    source.graph.node[0].name = "/query/Gemm + /key/Gemm_1"
    assert "Gemm: /query /key\n" in str(trivet.compile(source).profile(dims={"batch": 2}))


def test_a_gather_counts_only_the_rows_that_it_reads():
    (row,) = trivet.compile(small_models.embedding()).profile({"ids": np.int64([7, 2])}).kernels
    assert row.bytes == 2 * 8 + 2 * small_models.TABLE[:2].nbytes


def test_a_loop_sums_its_calls_and_a_branch_shows_one_side(tmp_path):
    count = 100_007
    feed = {"n": np.array(count), "c": np.array(True), "x": normal(4)}
    profile = trivet.compile(small_models.model(LOOP)).profile(feed)
    step = row_of(profile.launches, "Tanh")
    assert (step.calls, step.bytes) == (count, count * 32)
    assert "Exp" not in str(profile)
    run, *calls = events_of(profile, tmp_path)
    assert run["args"]["calls"] == sum(row.calls for row in profile.launches)
    assert run["args"]["calls shown"] == len(calls) == 100_000


def test_a_model_that_launches_nothing(tmp_path):
    profile = trivet.compile(small_models.linear()).profile(dims={"batch": 0})
    assert profile.kernels == profile.launches == []
    assert "nan" not in str(profile)
    assert [event["name"] for event in events_of(profile, tmp_path)] == ["run"]


def test_the_trace_is_one_run(layers, tmp_path):
    run, *calls = events_of(layers, tmp_path)
    assert all(it["ph"] == "X" and {"pid", "tid"} <= it.keys() for it in (run, *calls))
    assert run["dur"] == pytest.approx(layers.time * 1e6)
    assert [(it["name"], tuple(it["args"]["sources"])) for it in calls] == [
        (row.kernel, row.sources) for row in layers.launches
    ]
    for call, following in pairwise([*calls, {"ts": run["dur"]}]):
        assert 0 <= call["ts"] <= round(call["ts"] + call["dur"], 3) <= following["ts"]


def test_names_stay_data(hostile, tmp_path):
    assert "\x1b" not in str(hostile)
    assert len(str(hostile).split("\n\n")[0].split("\n")) == len(HOSTILE) + 2
    names = [row.sources[0] for row in hostile.launches]
    assert names[0] == f'node "{HOSTILE[0]}" (Exp)'
    assert [it["args"]["sources"][0] for it in events_of(hostile, tmp_path)[1:]][:3] == names[:3]

    hostile.save_html(tmp_path / "page.html")
    page = Page((tmp_path / "page.html").read_text(encoding="utf-8"))
    assert [it["tag"] for it in page.elements].count("script") == 2
    assert not any({"src", "href"} & it.keys() for it in page.elements)
    launches = page.data("profile")["launches"]
    assert [row["sources"][0] for row in launches][:3] == names[:3]
    assert [row["operators"] for row in launches] == [["Exp"], ["MatMul"], ["Neg"], ["Tanh"]]


DRIVER = """<script>
const all = selector => [...document.querySelectorAll(selector)];
const click = words => all("button").find(it => it.textContent.startsWith(words)).click();
const seen = {title: document.title, circles: all("circle").length, images: all("img").length};
for (const [step, words] of Object.entries(
    {heaviest: "Kernels", down: "GB/s", up: "GB/s", launches: "Launches"})) {
  click(words);
  seen[step] = all("tbody li").map(it => it.textContent.slice(-6));
}
document.body.innerHTML = `<pre id="seen">${JSON.stringify(seen)}</pre>`;
</script>"""


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Debian's chromium")
def test_the_page_draws_and_sorts_in_a_browser(hostile, tmp_path):
    path = tmp_path / "page.html"
    hostile.save_html(path)
    path.write_bytes(path.read_bytes() + DRIVER.encode())
    browser = ["chromium", "--headless", "--no-sandbox", "--disable-background-networking"]
    call = [*browser, f"--user-data-dir={tmp_path / 'browser'}", "--dump-dom", path.as_uri()]
    shown = subprocess.run(call, capture_output=True, text=True, check=True, timeout=120).stdout

    def order(rows):
        return [row.sources[0][-6:] for row in rows]

    assert Page(shown).data("seen") == {
        "title": "Trivet profile",
        "circles": len(HOSTILE),
        "images": 0,
        "heaviest": order(hostile.kernels),
        "down": order(sorted(hostile.kernels, key=lambda row: -row.gbps)),
        "up": order(sorted(hostile.kernels, key=lambda row: row.gbps)),
        "launches": order(hostile.launches),
    }


def test_mistakes_are_named(hostile, tmp_path):
    model = trivet.compile(small_models.embedding())
    with pytest.raises(trivet.InputError, match="dims"):
        model.profile()
    with pytest.raises(trivet.InputError, match="not both"):
        model.profile({"ids": np.int64([1])}, dims={"n": 1})
    with pytest.raises(trivet.InputError, match="index 10 is out of range"):
        model.profile({"ids": np.int64([10])})
    for save in (hostile.save_trace, hostile.save_html):
        with pytest.raises(FileNotFoundError, match="absent"):
            save(tmp_path / "absent" / "file")
