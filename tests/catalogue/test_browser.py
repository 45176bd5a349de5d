"""The site as a reader uses it: in Chromium, from file://."""

import math
import re

import numpy as np
import pytest

from opreg.catalogue.catalogue import select
from opreg.registry import registry
from opreg.schema.builtin import builtin_names
from tests.catalogue.browser import Browser
from tests.support import needs_program, run_op

SHOWN = "[...document.querySelectorAll('.card')].filter((card) => card.offsetWidth).map((card) => card.dataset.name)"
BOX = "document.getElementById('search')"


@pytest.fixture(scope="module")
def chromium(tmp_path_factory):
    browser = Browser(needs_program("chromium"), tmp_path_factory.mktemp("profile"))
    yield browser
    browser.close()


@pytest.fixture
def visit(chromium, site):
    def visit(name, width=1300):
        chromium.open(site.as_uri() + (f"/{name}" if "." in name else f"/operators/{name}.html"), width)
        return chromium

    yield visit
    assert chromium.errors == []


def each(browser, selector, expression):
    return browser.value(f"[...document.querySelectorAll({selector!r})].map((it) => {expression})")


def text(browser, selector):
    return " ".join(" ".join(each(browser, selector, "it.innerText")).split())


@pytest.mark.parametrize("width", [340, 1300])
def test_pages_fit_the_screen_and_users_text_stays_text(visit, width):
    for name in ("index.html", "Gelu", "Conv", "Adam", "SpatialBN", "Snake"):
        page = visit(name, width)
        assert page.value("document.documentElement.scrollWidth <= innerWidth"), name
        assert not page.value("Boolean(window.injected || document.querySelector('#injected, img, iframe'))")
    assert "<script>window.injected = 1</script>" in text(page, ".lead")
    assert text(page, ".lead").endswith('"quoted" &lt;')


def test_search_filters_by_all_words(visit):
    page = visit("index.html")
    count = len(page.value(SHOWN))
    assert count > len(builtin_names()) and text(page, "#count") == f"{count} operators"
    page.search("relu learned")
    assert (page.value(SHOWN), text(page, "#count")) == (["PRelu"], f"1 of {count} operators")
    page.search("<qqq>")
    assert (page.value(SHOWN), text(page, "#count, #advice")) == ([], 'No operator mentions "<qqq>".')
    page.search("hostile_alias")
    assert "<img src=x" in text(page, "#advice") and not each(page, "img", "1")


def test_search_knows_other_frameworks_names_and_gradient_operators(visit):
    page = visit("index.html")
    meant = {"hardtanh": "Clip", "clamp": "Clip", "linear": "FC", "convolution": "Conv", "batch_norm": "SpatialBN"}
    meant |= {"nn.LeakyReLU": "LeakyRelu", "F.silu": "Swish", "LeakyReluGradient": "LeakyRelu", "ReluGradient": "Relu"}
    meant |= {"embedding": "Gather", "index_select": "Gather", "interpolate": "Resize", "upsample": "Resize"}
    meant |= {"adaptive_avg_pool2d": "AveragePool", "nn.SiLU()": "Swish", "F.relu(x)": "Relu"}
    for words, name in meant.items():
        page.search(words)
        assert page.value(SHOWN)[0] == name, words
    page.search("conv2d")
    assert "Conv" in page.value(SHOWN)
    page.search("hardtanh")
    assert text(page, "#advice").startswith("hardtanh is Clip here. Its bounds default to -1 and 1")
    page.enter("/Clip.html")
    assert "hardtanh Its bounds default to -1 and 1" in text(page, "tr")


def test_a_name_that_means_something_else_here_gets_a_note(visit):
    page = visit("index.html")
    page.search("layer_norm")
    assert page.value(SHOWN)[0] == "LayerNorm" and "pass axis=-1" in text(page, "#advice")
    page.search("gather")
    assert page.value(SHOWN)[:2] == ["Gather", "GatherElements"] and "torch.gather is GatherE" in text(page, "#advice")
    page.search("torch.gather(x, 1, index)")
    page.enter("/GatherElements.html")


def test_the_exact_match_comes_first_and_then_the_others_as_in_the_command(visit):
    page = visit("index.html")
    for words in ("square", "linear", "F.relu(x)", "torch.sum", "max_pool2d", "relu learned"):
        page.search(words)
        shown = [name for name in page.value(SHOWN) if name in builtin_names()]
        listed = [schema.name for schema in select(words.split())]
        assert shown[0] == listed[0] and sorted(shown) == sorted(listed), words
    page.search("square")
    assert page.value(SHOWN)[0] == "Sqr" and "Squareplus" in page.value(SHOWN)


@pytest.mark.parametrize("words", ["", "a", "mean"])
def test_going_back_returns_to_the_same_place(visit, words):
    page = visit("index.html", 390)
    page.search(words)
    place = page.value("scrollTo(0, 0.6 * (document.body.scrollHeight - innerHeight)); scrollY")
    assert place > 200
    page.leave("document.querySelector('.card:not([hidden])').click()")
    page.value("history.back()")
    page.wait_for("location.pathname.endsWith('index.html')")
    page.wait_for(f"Math.abs(scrollY - {place}) < 2")
    assert page.value(f"{BOX}.value") == words


def test_a_misspelt_name_gets_near_matches(visit):
    page = visit("index.html")
    for words, name in {"sofplus": "Softplus", "hardtahn": "Clip"}.items():
        page.search(words)
        assert each(page, "#advice a", "it.textContent")[0] == name


def test_a_search_survives_going_back_and_reloading(visit):
    page = visit("index.html")
    page.search("relu learned")
    page.leave("document.querySelector('.card:not([hidden])').click()")
    assert text(page, "h1") == "PRelu"
    page.value("history.back()")
    page.wait_for("location.pathname.endsWith('index.html')")
    assert (page.value(f"{BOX}.value"), page.value(SHOWN)) == ("relu learned", ["PRelu"])
    page.leave("location.reload()")
    assert (page.value(f"{BOX}.value"), page.value(SHOWN)) == ("relu learned", ["PRelu"])


def test_enter_opens_an_exact_name_from_any_page_and_else_the_index_with_the_focus(visit):
    page = visit("index.html")
    for words, name in {"relu": "Relu", "LeakyRelu": "LeakyRelu", "F.silu": "Swish"}.items():
        page.search(words)
        page.enter(f"/{name}.html")
    page.search("learned relu")
    page.enter("/index.html")
    assert (page.value("document.activeElement.id"), page.value(SHOWN)) == ("search", ["PRelu"])


def test_no_equation_overflows(visit):
    names = [name for name in builtin_names() if registry.schema(name).formula]
    for name in [*names, "Wide", "Ties", "Scaled", "Pair"]:
        page = visit(name, 390)
        for width in (390, 1280):
            page.resize(width)
            cut = each(page, ".equation, pre:not(.session)", "it.scrollWidth > it.clientWidth && it.textContent")
            assert cut and not any(cut) and page.value("innerWidth") == width, (name, width, cut)


def equations(page):
    return [line.replace("\xa0", "") for line in each(page, ".case > .equations .equation", "it.textContent")]


def test_each_flags_case_stands_apart_with_the_default_first(visit):
    page = visit("Gelu")
    value, slope, phi, *fast = equations(page)
    assert value == "Y=X⋅Φ(X)" and slope.startswith("dYdX=Φ(X)+") and phi.startswith("Φ(x)=1+erf")
    assert "tanh" in fast[0] and each(page, ".case", "it.innerText.includes('With fast_gelu=True')") == [False, True]


def test_reductions_and_floating_point_idioms_print_as_mathematics(visit):
    first = {"Sum": "Y=∑iXi", "Max": "Y=maxi(Xi)", "ReduceSum": "Y=∑iXi", "ReduceMean": "Y=1n⋅∑iXi"}
    for name, shown in (first | {"DotProduct": "Y=∑iAi⋅Bi", "Softmax": "Yi=exp(Xi)∑jexp(Xj)"}).items():
        assert equations(visit(name))[0] == shown
    for name in ("LeakyRelu", "Elu", "Hardmax", "Adam", "Softplus", "Shrink"):
        page = visit(name)
        assert not re.search(r"\+0|≠|expm1|signbit|stored|row_|column", " ".join(each(page, "math", "it.textContent")))


def test_a_derivative_says_what_happens_at_the_ties(visit):
    alpha = "\N{GREEK SMALL LETTER ALPHA}"
    assert equations(visit("Max"))[1] == "dYdXi={1ifXi=Y0otherwise"
    assert equations(visit("Clip"))[1] == "dYdX={1ifMin<Y<Max0otherwise"
    assert equations(visit("Ties"))[1] == f"dYdX={{{alpha}ifX<0max({alpha},0)ifX=01otherwise"


@pytest.mark.parametrize("name", ["StopGradient", "Frozen"])
def test_what_stops_the_gradient_has_no_slope(visit, name):
    page = visit(name)
    assert len(equations(page)) == 1 and "It has no slope" in text(page, ".case")
    assert each(page, ".function path", "1") and not each(page, ".derivative", "1")


def test_figures_are_in_words(visit):
    assert "A kink at 0" in text(visit("Relu"), ".figures")
    assert "A pole of the slope at 0" in text(visit("Cbrt"), ".figures")


def test_a_plot_finds_a_peak_away_from_zero(visit):
    page = visit("Far")
    assert {"10", "0.5", "1"} <= set(each(page, ".plot text", "it.textContent"))
    assert each(page, ".function path", "it.getBBox().height")[0] > 100


def test_any_users_formula_has_a_derivative_or_a_reason_and_an_example(visit):
    for name, words in {"Pair": "dCdt1=", "Scaled": "dXi=", "Squares": "dZdXi=", "Peaked": "too long to print"}.items():
        page = visit(name)
        assert words in "".join(each(page, ".case", "it.textContent")) and "array(" in text(page, "samp"), name


@pytest.mark.parametrize("name", ["Conv", "Conv2D", "MaxPool", "AveragePool2D"])
def test_a_windows_page_gives_the_size_of_the_output(visit, name):
    (rule,) = [code for code in each(visit(name), ".lead code", "it.textContent") if code.startswith("floor")]
    window = {"kernel": 3, "stride": 3, "dilation": 2 if name.startswith("Conv") else 1}
    inputs = [np.ones((1, 1, 11, 13), "f"), *[np.ones((1, 1, 3, 3), "f")] * name.startswith("Conv")]
    sizes = [eval(rule, {"floor": math.floor, "n": n, "before": 1, "after": 2, **window}) for n in (11, 13)]
    assert list(run_op(name, *inputs, pads=[1, 1, 2, 2], **window).shape[2:]) == sizes


def test_on_a_phone_argument_rows_are_labelled(visit):
    labels = each(visit("Swish", 390), "td", "getComputedStyle(it, '::before').content")
    assert {'"Type: "', '"Default: "'} <= set(labels)


def test_a_page_typesets_the_definition_and_its_derivative_and_folds_the_kernel(visit):
    page = visit("Snake")
    assert each(page, ".pair .equation", "it.textContent")[1] == "dYdX=1+2⋅sin(a⋅X)⋅cos(a⋅X)"
    assert (
        each(page, "mfrac", "it.getBoundingClientRect().height / it.firstChild.getBoundingClientRect().height")[0] > 1.5
    )
    assert each(page, "details", "[it.open, it.firstChild.textContent]")[1] == [False, "As the kernel computes it"]
    shown = text(visit("Gelu"), ".figures")
    assert "minimum \N{MINUS SIGN}0.16997" in shown and "Lipschitz constant 1.1289" in shown


def test_overwriting_that_needs_a_copy_is_noted(visit):
    for name, is_noted in {"HardSwish": True, "PRelu": True, "Softsign": True, "Relu": False, "Tanh": True}.items():
        assert ("may overwrite X, though a backward pass" in text(visit(name), "dl")) == is_noted


@pytest.mark.parametrize("name", ["Steep", "Bump", "Big"])
def test_plots_show_their_peaks_and_whole_labels(visit, name):
    page = visit(name, 390)
    room = "it.getBoundingClientRect().left - it.ownerSVGElement.getBoundingClientRect().left"
    assert min(each(page, ".plot text", room)) >= 0
    boxes = each(page, ".function path, .derivative path", "[it.getBBox().y, it.getBBox().y + it.getBBox().height]")
    assert 0 < min(top for top, _ in boxes) < 30 and 220 < max(bottom for _, bottom in boxes) < 250


def test_a_required_argument_gets_a_guess_or_a_hint(visit):
    assert "Bump(beta_1=0.5)" in text(visit("Bump"), "figcaption")  # It has float64 alone, too.
    assert "For a plot, add an example" in text(visit("Fussy"), ".hint")


def test_paragraphs_summaries_and_subscripts(visit):
    page = visit("Bump")
    assert each(page, ".lead p", "it.innerText") == [
        "A bump, e.g. Gauss's. It goes on over two lines.",
        "And then ends.",
    ]
    assert each(page, "msub", "[...it.children].map((part) => part.textContent)")[0] == ["β", "1"]
    assert text(visit("index.html"), ".card[data-name=Bump] p") == "A bump, e.g. Gauss's."
