"""The site as a reader uses it: in Chromium, from file://."""

import pytest

from opreg.schema.builtin import builtin_names
from tests.catalogue.browser import Browser
from tests.support import needs_program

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
    for words, name in meant.items():
        page.search(words)
        assert page.value(SHOWN) == [name], words
    page.search("conv2d")
    assert "Conv" in page.value(SHOWN)
    page.search("hardtanh")
    assert text(page, "#advice").startswith("hardtanh is Clip here. Its bounds default to -1 and 1")
    page.enter("/Clip.html")
    assert "hardtanh Its bounds default to -1 and 1" in text(page, "tr")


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


def test_on_a_phone_an_equation_is_whole_or_shows_that_it_scrolls(visit):
    scrolling = {}
    for name in ("Swish", "Gelu", "Wide"):
        page = visit(name, 390)
        states = each(page, ".equation", "[it.scrollWidth > it.clientWidth, it.offsetHeight > it.clientHeight]")
        assert all(has_bar for is_cut, has_bar in states if is_cut)
        scrolling[name] = [is_cut for is_cut, _ in states]
    assert scrolling["Wide"][:2] == [True, False]  # a long product, and a long sum, which wraps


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
