"""The interactive page, in a real browser."""

import shutil
import subprocess

import numpy as np
import pytest

import tinygrad_lite as tg
from tinygrad_lite import Value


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
    assert "∂L/∂x = 0.012363 − 0.011538 = 0.000825" in panel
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
    assert derivatives == {"∂L/∂ŷ = 0.449", "∂L/∂ŷ"}
    assert page.inner_text("#panel .key") == "∂L/∂ŷ = 2(ŷ − y) = 0.449"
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


def in_window(page, selector):
    box, size = page.locator(selector).first.bounding_box(), page.viewport_size
    is_across = box["x"] >= 0 and box["x"] + box["width"] <= size["width"]
    return is_across and box["y"] >= 0 and box["y"] + box["height"] <= size["height"]


def smallest_label(page):
    script = """Math.min(...[...document.querySelectorAll("main text")]
        .map(text => text.getAttribute("font-size") * text.getScreenCTM().a))"""
    return page.evaluate(script)


@pytest.mark.parametrize("key", ["Enter", "Space"])
def test_the_keyboard_alone_reaches_one_path(show, apple, key):
    page = show(tg.draw(apple[0]))
    for _ in range(20):
        page.keyboard.press("Tab")
        if page.evaluate("document.activeElement.ariaLabel") == "x":
            break
    for press in (key, "Tab", key):
        page.keyboard.press(press)
    assert "x → a₁ → ŷ → L" in page.inner_text(".path[aria-pressed=true]")
    assert page.locator(".edge:not(.dim)").count() == 3
    page.keyboard.press("Escape")
    assert page.evaluate("document.activeElement.ariaLabel") == "x"


def test_a_path_stays_pinned_when_the_pointer_leaves(show, apple):
    page = show(tg.draw(*apple))
    page.locator(".path").first.click()
    page.mouse.move(300, 300)
    assert page.locator(".edge:not(.dim)").count() == 3
    page.locator(".path").first.click()
    page.mouse.move(300, 300)
    assert page.locator(".edge:not(.dim)").count() == 5


def test_on_a_phone_the_controls_stay_put_and_on_screen(show, xor):
    page = show(tg.draw(xor[0], names=xor[1], style="neurons"), size=(390, 844))
    buttons = ["#back", "#next", "#all", "#find", "#update", "#reset"]
    places = [page.locator(button).bounding_box() for button in buttons]
    for _ in range(4):
        page.tap("#next")
    assert page.inner_text("#status").startswith("Step 4")
    assert [page.locator(button).bounding_box() for button in buttons] == places
    assert all(in_window(page, button) for button in [*buttons, "#status"])
    assert page.evaluate("document.documentElement.scrollWidth") == 390


def test_choosing_a_value_keeps_the_step(show, apple):
    page = show(tg.draw(*apple))
    for _ in range(9):
        page.keyboard.press("ArrowRight")
    node(page, "w₃").click()
    page.keyboard.press("ArrowRight")
    assert page.inner_text("#status") == "Step 10 of 16"


def test_a_long_formula_is_whole_in_the_panel(show):
    weights = [Value(1.0, f"weight{at}") for at in range(12)]
    page = show(tg.draw(sum(w**2 for w in weights).named("s") * 2, "s"))
    assert " + ".join(f"weight{at}²" for at in range(12)) in page.inner_text("#panel")


def test_a_large_network_can_be_searched_zoomed_and_dragged(show):
    layer = [Value(0.1 * at, f"w{at}") for at in range(70)]
    page = show(tg.draw(sum(w.tanh().named(f"h{at}") for at, w in enumerate(layer))))
    page.click("#fit")
    assert smallest_label(page) < 5
    page.fill("#search", "H42")
    page.keyboard.press("Enter")
    assert page.inner_text("#panel h2") == "1 path from h42 to L"
    assert smallest_label(page) >= 14
    assert in_window(page, ".node.current")
    start = page.locator(".node.current").bounding_box()
    page.mouse.move(700, 100)
    page.mouse.down()
    page.mouse.move(20, 150, steps=4)
    page.mouse.up()
    assert page.locator(".node.current").bounding_box()["x"] == pytest.approx(
        start["x"] - 680, 0.01
    )
    page.click("#find")
    assert in_window(page, ".node.current")
    page.click("#closer")
    assert page.locator(".node.current").bounding_box()["width"] > 1.3 * start["width"]


@pytest.mark.skipif(not shutil.which("pdftotext"), reason="no pdftotext on PATH")
def test_a_printed_worksheet_is_whole(show, tmp_path):
    x = Value(0.5, "x")
    output = sum((x * (at + 2)).tanh().named(f"h{at}") for at in range(6))
    show(tg.draw(output, x, blank=True)).pdf(path=tmp_path / "sheet.pdf")
    text = subprocess.check_output(["pdftotext", tmp_path / "sheet.pdf", "-"], text=True)
    text = " ".join(text.split())
    assert all(f"x → h{at} → L" in text for at in range(6))
    assert "h5 = tanh(7x) = 0.998" in text
    assert text.endswith("∂L/∂x = " + " + ".join(["______"] * 6) + " = ______")
    assert "Step →" not in text


def test_a_projected_page_is_readable_and_has_its_sum_in_view(show, apple):
    page = show(tg.draw(*apple))
    assert smallest_label(page) >= 14
    assert in_window(page, ".key")
    assert page.evaluate(
        "[...document.querySelectorAll('#panel .word')].every(w => w.getClientRects().length == 1)"
    )


def test_the_page_follows_dark_mode(show, apple):
    page = show(tg.draw(*apple))
    colours = "[getComputedStyle(document.body).backgroundColor, getComputedStyle(svg).filter]"
    assert page.evaluate(colours) == ["rgb(255, 255, 255)", "none"]
    page.emulate_media(color_scheme="dark")
    background, picture = page.evaluate(colours)
    assert background == "rgb(20, 20, 20)"
    assert "invert" in picture


def test_a_tensors_panel_has_its_rule_and_its_numbers(show):
    matrix = Value(np.ones((2, 2)), "A")
    page = show(tg.draw((matrix @ Value([3.0, 4.0], "v")).named("z").sum(), matrix))
    assert "∂L/∂A = (∂L/∂z)·vᵀ" in page.inner_text("#panel")
    assert "norms do not" in page.inner_text("#panel")
    assert page.locator(".key td").all_inner_texts() == ["3", "4", "3", "4"]


def test_the_page_speaks_chinese(show, apple):
    page = show(tg.draw(*apple, language="zh"))
    page.click("#next")
    assert (page.inner_text("#next"), page.inner_text("#panel h2")) == ("下一步 →", "前向传播")
    assert not {"value", "Press", "fixed"} & set(page.inner_text("#help").split())


def test_a_notebook_cell_fits_the_picture_and_runs_the_page(browser, xor):
    picture = tg.draw(xor[0], names=xor[1])
    page = browser.new_page()
    page.set_content(f'<div style="width: 600px">{picture._repr_html_()}</div>')
    assert page.locator("img").bounding_box()["width"] == pytest.approx(600, abs=0.5)
    page.set_content(f"<div hidden>{picture.page()._repr_html_()}</div>")
    page.evaluate(
        "document.querySelector('div').hidden = false"
    )  # as JupyterLab does, on scrolling
    script = """node => [...node.querySelectorAll("text")].every(
        text => text.getBBox().x >= node.querySelector("path").getBBox().x)"""
    assert page.frame_locator("iframe").locator(".node").last.evaluate(script)
    page.frame_locator("iframe").locator("#update").click()
    assert page.frame_locator("iframe").locator("#progress").inner_text().endswith("Updates: 1")
