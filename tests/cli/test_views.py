"""`fn.program(...)`: its text, graphs and page."""

import html
import json
import re
import shutil
import subprocess
from xml.etree import ElementTree

import networkx
import pytest

import jitgraph as jg
from jitgraph.ir.text.parser import parse
from jitgraph.jit._view import Program
from jitgraph.static import InputSpec

BROWSER = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
needs_graphviz = pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz is not installed")
HOSTILE = '</script><img src=x onerror="document.title=1"> & \\N ]]>'


def gate(x, w):
    hidden = jg.nn.functional.softmax(x @ w)
    unused = jg.cos(hidden)  # noqa: F841  </div><script>document.title = "injected"</script>
    if hidden.max() > 0.5:
        hidden = jg.exp(hidden) * 2
    return hidden


def line_of(offset):
    return gate.__code__.co_firstlineno + offset


@pytest.fixture(scope="module")
def program():
    return jg.to_static(gate).program(InputSpec([None, 4]), jg.ones([4, 3]))


def test_text_has_the_users_names_and_lines(program):
    assert re.search(rf"%hidden: float32\[n0, 3\] = softmax\(.*# test_views.py:{line_of(1)}\n", str(program))
    assert "softmax" not in program.text("prim") and "cos" not in program.text("prim")
    for stage in ("ssa", "backward", "prim"):
        assert parse(program.text(stage)).params[0].name == "x"
    assert re.search(r"kernel \d+: elementwise\n +%\S+ \S+ \S+ = exp.*\n.* = mul", program.text("fused"))
    with pytest.raises(ValueError, match="one of python, ssa"):
        program.text("wasm")


def test_all_shows_what_each_pass_changed(program):
    text = program.text("all")
    assert re.search(r"== pass prim: \d+ -> \d+ ops \(.*-1 softmax", text)
    assert re.search(r"^- .* = softmax", text, re.MULTILINE) and re.search(r"^\+ .* = exp", text, re.MULTILINE)
    assert not re.search(r"^[-+] .* = matmul", text.split("== pass simplify")[0], re.MULTILINE)
    assert text == program.text("all")


def test_the_graph_follows_values_through_regions(program):
    graph = program.to_networkx("fused")
    assert networkx.is_directed_acyclic_graph(graph)
    (source,) = (node for node, data in graph.nodes(data=True) if "%x" in data["results"])
    inner = [node for node, data in graph.nodes(data=True) if data["location"] == f"test_views.py:{line_of(4)}"]
    assert [graph.nodes[node]["op"] for node in inner] == ["exp", "mul"]
    assert networkx.has_path(graph, source, inner[0]) and networkx.has_path(graph, inner[1], max(graph))
    clusters = graph.graph["clusters"]
    kernel = clusters[graph.nodes[inner[0]]["cluster"]]
    assert (kernel["kind"], clusters[kernel["parent"]]["label"]) == ("kernel", "cond then")


@needs_graphviz
def test_svg_has_clusters_and_keeps_text_as_text(program):
    def texts(svg):
        return [
            "".join(item.itertext()) for item in ElementTree.fromstring(svg).iter("{http://www.w3.org/2000/svg}text")
        ]

    assert {"cond then", "kernel 0: matmul"} <= set(texts(program.to_svg("fused")))
    assert "softmax" in texts(program._repr_svg_())
    assert HOSTILE in texts(Program(program._region, HOSTILE).to_svg())


def test_without_graphviz_a_notebook_shows_text(program, monkeypatch):
    monkeypatch.setenv("PATH", "")
    assert program._repr_svg_() is None and repr(program).startswith("program(")
    with pytest.raises(RuntimeError, match="apt install graphviz"):
        program.to_svg()


_DRIVER = """<script>
const shown = (selector) => [...document.querySelectorAll(selector)].filter((line) => line.offsetParent);
const lit = (column) => shown(`${column} .code > div`)
  .filter((line) => getComputedStyle(line).backgroundColor !== "rgba(0, 0, 0, 0)").map((line) => line.textContent);
const look = () => ({source: lit(".source"), ir: lit(".ir"), kernels: lit(".kernels")});
const find = (selector, text) => shown(selector).find((line) => line.textContent.includes(text));
const seen = {start: look(), lefts: shown("section").map((column) => column.getBoundingClientRect().left)};
find(".source [data-line]", "softmax").click();
seen.clicked = look();
find("button", "prim").click();
seen.prim = look();
find(".source [data-line]", "jg.exp").dispatchEvent(new KeyboardEvent("keydown", {key: "Enter", bubbles: true}));
seen.typed = look();
find(".kernels [data-line]", "matmul").click();
seen.back = look();
Object.assign(seen, {title: document.title, images: document.images.length});
document.body.textContent = JSON.stringify(seen);
</script>"""


_SEARCHER = """<script>
const box = document.getElementById("search");
const look = () => ({
  status: document.getElementById("status").textContent,
  open: document.querySelectorAll("details[open]").length,
  current: document.querySelector(".current")?.checkVisibility() && document.querySelector(".current").textContent,
});
const type = (text) => { box.value = text; box.dispatchEvent(new Event("input")); return look(); };
const seen = {start: look(), absent: type("no such" + " op"), found: type("%7.1.weight" + ", shape")};
box.dispatchEvent(new KeyboardEvent("keydown", {key: "Enter"}));
seen.next = look();
[...document.querySelectorAll("button")].find((tab) => tab.textContent === "rewritten").click();
seen.python = type("_jg" + ".");
seen.clipped = [...document.querySelectorAll(".code")].filter((pane) => pane.scrollWidth > pane.clientWidth).length;
document.body.textContent = JSON.stringify(seen);
</script>"""
needs_browser = pytest.mark.skipif(not BROWSER, reason="Chromium is not installed")


def browse(page, driver, tmp_path):
    (tmp_path / "page.html").write_text(page.replace("</body>", f"{driver}</body>"), "utf-8")
    options = "--headless --no-sandbox --disable-gpu --disable-background-networking --window-size=1400,800 --dump-dom"
    command = [BROWSER, *options.split(), f"--user-data-dir={tmp_path / 'profile'}", (tmp_path / "page.html").as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout
    return json.loads(html.unescape(re.search(r"<body>(.*)</body>", dom, re.DOTALL)[1]))


@needs_browser
def test_searching_a_folded_page_in_a_real_browser(tmp_path):
    net = jg.nn.Sequential(*[jg.nn.Sequential(jg.nn.Conv2D(2, 2, 1), jg.nn.BatchNorm2D(2)) for _ in range(8)])
    seen = browse(jg.to_static(net).forward.program(jg.ones([2, 2, 3, 3])).to_html(), _SEARCHER, tmp_path)
    assert seen["start"]["open"] == 0 and seen["absent"]["status"] == "No match."
    assert seen["found"]["open"] == 1 and "reshape(%7.1.weight" in seen["found"]["current"]
    assert seen["found"]["status"].startswith("Match 1 of 2") and seen["next"]["status"].startswith("Match 2 of 2")
    assert "_jg." in seen["python"]["current"] and seen["clipped"] == 0


@needs_browser
def test_choosing_a_line_in_a_real_browser(program, tmp_path):
    page = Program(program._region, HOSTILE, lambda: HOSTILE).to_html()
    assert not re.search(r"<\w+ [^>]*(src|href)=(?!.data:)", page)
    seen = browse(page, _DRIVER, tmp_path)

    def ops(lines):
        return [re.search(r"(\w+)\(", line)[1] for line in lines]

    assert seen["start"] == {"source": [], "ir": [], "kernels": []}
    assert seen["lefts"] == sorted(set(seen["lefts"])) and len(seen["lefts"]) == 3
    assert ops(seen["clicked"]["ir"]) == ["matmul", "softmax"]
    assert {"matmul", "exp", "reduce"} <= set(ops(seen["clicked"]["kernels"])) & set(ops(seen["prim"]["ir"]))
    assert ops(seen["typed"]["kernels"]) == ["exp", "mul"]
    assert seen["back"]["source"] == seen["clicked"]["source"] and len(seen["back"]["source"]) == 1
    assert (seen["title"], seen["images"]) == (f"jitgraph: {HOSTILE}", 0)
