import doctest
import html
import re

import yaml

from opreg import workspace
from opreg.schema.builtin import builtin_names
from tests.support import ROOT, cli

USER_OPS = ROOT / "tests" / "catalogue" / "user_ops.yaml"


def page(site, name):
    return (site / "operators" / f"{name}.html").read_text("utf-8")


def test_every_link_stays_inside_the_site(site):
    pages = list(site.rglob("*.html"))
    assert (
        len({path.name.lower() for path in pages})
        == len(builtin_names()) + len(yaml.safe_load(USER_OPS.read_text())) + 1
    )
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
