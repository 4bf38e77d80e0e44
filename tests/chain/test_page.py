"""The interactive page, in a real browser."""

import shutil

import pytest

import tinygrad_lite as tg
from tinygrad_lite import Value

CHROMIUM = next(filter(None, map(shutil.which, ["chromium", "chromium-browser"])), None)
pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="no chromium on PATH")


@pytest.fixture(scope="module")
def browser():
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def show(browser, tmp_path):
    """Open a picture's page. The test fails if its script does, or if it asks for any file."""
    page, path, trouble = browser.new_page(offline=True), tmp_path / "page.html", []
    page.on("pageerror", lambda error: trouble.append(error))
    page.on("request", lambda request: request.url == path.as_uri() or trouble.append(request))

    def open_page(picture):
        picture.save(path)
        page.goto(path.as_uri())
        return page

    yield open_page
    page.close()
    assert trouble == []


def node(page, name):
    return page.locator(".node").filter(has=page.get_by_text(name, exact=True))


def visible_text(page):
    script = """[...document.querySelectorAll("svg text")]
        .filter(text => getComputedStyle(text).visibility === "visible")
        .map(text => text.textContent.replaceAll("\\u00a0", " ").trim())"""
    return page.evaluate(script)


def positions(page):
    script = """[...document.querySelectorAll(".node text")]
        .map(text => text.getBoundingClientRect()).map(box => [box.x, box.y])"""
    return page.evaluate(script)


def test_clicking_a_node_lights_its_paths_with_their_products_and_sum(show, apple):
    page = show(tg.draw(apple[0]))
    layout = positions(page)
    node(page, "x").click()
    panel = page.inner_text("#panel")
    assert "2 paths from x to L" in panel
    assert "0.449 × (−0.15) × 0.171 = −0.0115" in panel
    assert "∂L/∂x = 0.0124 − 0.0115 = 0.000825" in panel
    assert page.locator(".edge:not(.dim)").count() == 5
    strokes = page.eval_on_selector_all("path.lit", "all => all.map(path => path.style.stroke)")
    assert (len(strokes), len(set(strokes))) == (6, 2)
    page.locator("#panel .path").first.hover()
    assert page.locator(".edge:not(.dim)").count() == 3

    node(page, "w₃").click()
    assert "∂L/∂w₃ = 0.154" in page.inner_text("#panel")
    assert positions(page) == layout
    page.keyboard.press("Escape")
    assert page.locator(".dim, .lit").count() == 0


def test_stepping_reveals_the_forward_and_then_the_backward_pass(show, apple):
    page = show(tg.draw(*apple))
    assert "2 paths from x to L" in page.inner_text("#panel")
    layout, everything = positions(page), visible_text(page)
    page.click("#next")
    assert "= 0.343" in visible_text(page)
    assert "= 0.614" not in visible_text(page)
    for _ in range(3):
        page.keyboard.press("ArrowRight")
    assert "L = (ŷ − y)² = 0.0504" in page.inner_text("#panel")
    assert not any("∂" in text for text in visible_text(page))
    for _ in range(2):
        page.keyboard.press("ArrowRight")
    assert "Backward pass" in page.inner_text("#panel")
    derivatives = {text for text in visible_text(page) if "∂" in text}
    assert derivatives == {"∂L/∂ŷ = 0.449", "∂L/∂ŷ = 2(ŷ − y) = 0.449"}
    assert positions(page) == layout
    page.click("#back")
    assert page.inner_text("#status") == "Step 5 of 16"
    for _ in range(13):
        page.keyboard.press("ArrowRight")
    assert page.inner_text("#status") == "Step 16 of 16"
    assert visible_text(page) == everything


def test_names_stay_text(show, awkward):
    output, leaves = awkward
    page = show(tg.draw(output.named("</title><b>")))
    assert page.title() == "The gradient of </title><b>"
    for leaf in leaves:
        node(page, leaf.name).dispatch_event("click")
        assert page.text_content("#panel h2") == f"1 path from {leaf.name} to </title><b>"
    assert page.locator("b").count() == 0


def test_a_page_of_an_excerpt_counts_the_paths_through_what_it_omits(show):
    h = x = Value(1.0, "x")
    for _ in range(200):
        h = 0.5 * h + 0.5 * h
    page = show(tg.draw(h, x))
    assert f"{2**200:,} paths" in page.inner_text("#panel")
    page.keyboard.press("ArrowRight")
    assert "omitted" in page.text_content("#omitted")


def test_a_page_too_tall_to_fit_opens_on_the_value_asked_about(show):
    h = Value(0.5, "x")
    for turn in range(30):
        h = h.tanh().named(f"h{turn}")
    page = show(tg.draw(h, "h25", direction="TB"))
    assert 0 < node(page, "h25").bounding_box()["y"] < page.viewport_size["height"]
