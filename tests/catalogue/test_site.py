import doctest
import html
import json
import re
import shutil
import subprocess
import sys

import pytest

from opreg import workspace
from opreg.schema.builtin import builtin_names
from tests.support import ROOT, cli, needs_program

HERE = ROOT / "tests" / "catalogue"
FLAGS = (
    "--headless --no-sandbox --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --virtual-time-budget=5000 --dump-dom"
)
PAGES = ["index.html", *(f"operators/{name}.html" for name in ("Snake", "Gelu", "Mish", "Conv", "Adam", "SpatialBN"))]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """With users' operators, and with no extra to be had."""
    folder = tmp_path_factory.mktemp("docs") / "site"
    script = "import sys; sys.modules['matplotlib'] = None; from opreg.cli import main; main()"
    subprocess.run(
        [sys.executable, "-c", script, "docs", "--schemas", HERE / "user_ops.yaml", "-o", folder], check=True
    )
    return folder


def page(site, name):
    return (site / "operators" / f"{name}.html").read_text("utf-8")


@pytest.fixture(scope="module")
def seen(site, tmp_path_factory):
    """What probe.js finds on each page in Chromium, by page and width."""
    chromium, folder = needs_program("chromium"), tmp_path_factory.mktemp("browser")
    shutil.copytree(site, folder / "site")
    for name in PAGES:
        text = (site / name).read_text("utf-8")
        probed = text.replace("<head>", f"<head><script>{(HERE / 'probe.js').read_text()}</script>")
        (folder / "site" / name).write_text(probed, "utf-8")
    views = [(name, width) for name in PAGES for width in (340, 1300)] + [("index.html?q=learned+relu", 1300)]
    frames = [f'<iframe name="{name} {width}" width={width} src="site/{name}"></iframe>' for name, width in views]
    collect = "const all = {}; onmessage = (e) => { all[e.data[0]] = e.data[1]; out.textContent = JSON.stringify(all) }"
    (folder / "all.html").write_text(f'<pre id="out"></pre><script>{collect}</script>{"".join(frames)}')
    command = [chromium, *FLAGS.split(), f"--user-data-dir={folder / 'profile'}", (folder / "all.html").as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, timeout=120).stdout
    reports = json.loads(html.unescape(re.search(r'<pre id="out">(.*?)</pre>', dom)[1]))
    assert len(reports) == len(views)
    return reports


def test_pages_fit_wide_and_narrow_screens_with_no_script_error(seen):
    assert [view for view, report in seen.items() if report["spills"] or report["failure"]] == []


def test_formulas_are_typeset_and_plots_drawn(seen):
    report = seen["operators/Snake.html 1300"]
    assert report["fraction"] > 1.5 and report["curve"] > 100


def test_search_filters_and_enter_opens_the_best_match(seen):
    report = seen["index.html 340"]
    searches, count = report["searches"], len(builtin_names()) + 3
    assert searches[""] == [report["atFirst"], f"{count} operators"]
    assert searches["LEAKY_relu"][0] == ["leakyrelu"]
    assert searches["relu learned"] == [["prelu"], f"1 of {count} operators"]
    assert searches["<qqq>"] == [[], 'No operator mentions "<qqq>".']
    assert report["opened"] == "operators/Relu.html"
    assert seen["index.html?q=learned+relu 1300"]["atFirst"] == ["prelu"]


def test_users_text_stays_text(seen):
    assert [view for view, report in seen.items() if report["injected"]] == []
    lead = seen["operators/Snake.html 1300"]["lead"]
    assert "<script>window.injected = 1</script>" in lead and lead.endswith('"quoted" &lt;')


def test_every_link_stays_inside_the_site(site):
    pages = list(site.rglob("*.html"))
    assert len({path.name.lower() for path in pages}) == len(builtin_names()) + 4
    for path in pages:
        for link in set(re.findall(r'\b(?:href|src|action)="([^"#]+)', path.read_text("utf-8"))) - {"data:,"}:
            assert (path.parent / link).is_file(), (path.name, link)
    assert not any(re.search(r"https?:|url\(|@import", path.read_text()) for path in (site / "opreg-assets").iterdir())


def test_a_page_has_every_part(site):
    parts = ("<math", "<svg", "LeakyRelu(X, alpha=0.01)", "Slope for negative", "Y may overwrite X", "2 flops for each")
    assert [part for part in parts if part not in page(site, "LeakyRelu")] == []
    assert "LeakyReluGradient(Y, Y_grad) -&gt; X_grad" in page(site, "LeakyRelu")
    assert "array([-1.17317" in page(site, "Snake")  # -2 + sin(2)**2
    assert "It could not be run" in page(site, "Unimplemented")
    assert "Pole(at=1)" in page(site, "Pole")


def test_examples_print_what_their_pages_show(site):
    assert [name for name in builtin_names() if "could not be run" in page(site, name)] == []
    sessions = {
        name: re.search(r'<pre class="session">(.*?)</pre>', page(site, name), re.S) for name in builtin_names()
    }
    assert sessions["Conv"] and sessions["XavierFill"]
    for name, session in sessions.items():
        workspace.ResetWorkspace()
        text = html.unescape(re.sub(r"<[^>]+>", "", session[1])) if session else ""
        test = doctest.DocTestParser().get_doctest(text, {}, name, name, 0)
        assert not doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE).run(test).failed


def test_another_sites_index_is_not_overwritten(tmp_path):
    (tmp_path / "index.html").write_text("mine")
    result = cli("docs", "-o", tmp_path)
    assert result.exit_code == 1 and "was not written by opreg" in result.stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
    assert "cannot make the folder" in cli("docs", "-o", tmp_path / "index.html").stderr
