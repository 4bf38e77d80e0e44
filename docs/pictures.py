"""Draw the manual's pictures again: python docs/pictures.py"""

import shutil
from pathlib import Path

from playwright.sync_api import sync_playwright

from tinygrad_lite.cli import SAMPLE, main

DOCS = Path(__file__).parent
PAGE = DOCS / "page.html"

main(["apple", "-o", str(DOCS / "apple.svg")])
neurons = ["--wrt", "W[1,0]", "--style", "neurons", "--sample", "2"]
main(["explain", str(SAMPLE.with_name("xor.txt")), *neurons, "-o", str(DOCS / "neurons.svg")])
main(["apple", "-o", str(PAGE)])
with sync_playwright() as playwright:
    page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
    page.goto(PAGE.as_uri())
    page.get_by_label("Update x").uncheck()
    for _ in range(5):
        page.click("#update")
    page.screenshot(path=DOCS / "page.png")
PAGE.unlink()
