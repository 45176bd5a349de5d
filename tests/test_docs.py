import doctest
import re
import subprocess
import sys

import pytest

from tests.support import ROOT, needs

PAGES = [page for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))] if ">>> " in page.read_text()]


def run_examples(page):
    blocks = re.findall(r"^```pycon\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)
    test = doctest.DocTestParser().get_doctest("\n".join(blocks), {"__name__": "__main__"}, page.name, str(page), 0)
    return doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE).run(test)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_give_what_the_page_shows(page, tmp_path):
    imports = " ".join(re.findall(r"^>>> (?:import|from) .*", page.read_text(), re.MULTILINE))
    for module in set(re.findall(r"\b(torch|triton|transformers|jax|pandas|xarray|onnx\w*)\b", imports)):
        needs(module)
    # A process of its own, since pages register operators and count net names.
    script = f"import sys; sys.path.insert(0, {str(ROOT)!r}); from tests.test_docs import *; "
    script += f"result = run_examples(ROOT / {str(page)!r}); sys.exit(result.failed or not result.attempted)"
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))], ids=lambda page: page.name
)
def test_links_lead_somewhere(page):
    links = re.findall(
        r"\]\((?!https?:|#)([^)#\s]+)", re.sub(r"```.*?```|`[^`]*`", "", page.read_text(), flags=re.DOTALL)
    )
    assert [link for link in links if not (page.parent / link).exists()] == []
