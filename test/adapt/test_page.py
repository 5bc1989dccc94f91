"""The grading page, in headless Chromium, against `gourd grade` in its own process."""

import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from gourd_perception.datasets import read_dataset
from gourd_perception.report.rle import area_of


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@contextmanager
def grading(browser, folder):
    """It ends with a kill, so that only what was saved at once is left."""
    command = [sys.executable, "-u", "-m", "gourd_perception", "grade", folder]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        page, strays = browser.new_page(viewport={"width": 1400, "height": 800}), []
        try:
            url = server.stdout.readline().split()[-1]
            assert url.startswith("http://127.0.0.1:")
            page.on("pageerror", lambda error: strays.append(error))
            page.on("request", lambda request: request.url.startswith(url) or strays.append(request.url))
            page.goto(url)
            yield settled(page)
            assert strays == []
        finally:
            page.close()
            server.kill()


def settled(page):
    expect(page.locator("body")).to_have_attribute("aria-busy", "false", timeout=120_000)
    return page


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)
    return settled(page).inner_text("#count")


def click(page, selector, x, y, shift=False):
    """At a pixel of the frame."""
    to_screen = "(svg, [x, y]) => new DOMPoint(x, y).matrixTransform(svg.getScreenCTM()).toJSON()"
    at = page.locator(selector).first.evaluate(to_screen, [x, y])
    if shift:
        page.keyboard.down("Shift")
    page.mouse.click(at["x"], at["y"])
    page.keyboard.up("Shift")
    settled(page)


def keep_picture(page, name):
    if folder := os.environ.get("GOURD_SCREENSHOTS"):
        page.wait_for_load_state("networkidle")
        page.screenshot(path=Path(folder) / f"{name}.png")


def test_a_reload_and_a_kill_in_mid_work_lose_nothing(browser, drawn):
    markup = "<img src=x onerror=alert(1)>"
    (drawn / "labels.txt").write_text(f"L1\r\nL2\r\n{markup}\r\n", encoding="utf-8-sig")
    with grading(browser, drawn) as page:
        assert press(page, "3", "x") == "1 of 2 graded"
        shown = page.inner_text("#fruit")
        page.reload()
        assert (settled(page).inner_text("#fruit"), page.inner_text("#count")) == (shown, "1 of 2 graded")
        assert press(page, "u") == "1 of 3 graded"
        assert press(page, "2") == "2 of 3 graded"
        assert (markup in page.inner_text("#keys"), page.locator("img").count()) == (True, 0)
        assert page.request.get(page.url.rsplit("/", 2)[0] + "/").status == 404
    for sample in read_dataset([drawn]):
        assert sorted(label.name for label in sample.labels) == [markup, "L2"]


def test_clicks_add_a_fruit_to_its_frames_and_mend_a_mask(browser, proposed):
    def views_of(fruit):
        found = ((sample.image.stem, label) for sample in read_dataset([proposed]) for label in sample.labels)
        return {frame: label for frame, label in found if label.fruit == fruit}

    with grading(browser, proposed) as page:
        keep_picture(page, "proposed")
        assert " mm" in page.inner_text("#fruit")
        frame, before = page.inner_text("#frame").split()[0], views_of(int(page.url.split("#")[1]))
        left, top, right, bottom = before[frame].box
        press(page, "x")
        while not page.inner_text("#frame").startswith(frame):
            press(page, "ArrowDown")
        click(page, "#whole svg", (left + right) / 2, (top + bottom) / 2)
        assert "added fruit" in page.inner_text("#message")
        added = int(page.url.split("#")[1])
        press(page, "3", "ArrowLeft")
        after = views_of(added)
        assert len(after) == len(before) > 1
        assert after[frame].box == pytest.approx(before[frame].box, abs=12)

        frame = page.inner_text("#frame").split()[0]
        left, top, right, bottom = after[frame].box
        click(page, "#views svg", (left + right) / 2, top + 0.85 * (bottom - top), shift=True)
        keep_picture(page, "mended")
        assert area_of(views_of(added)[frame].mask) < area_of(after[frame].mask)
