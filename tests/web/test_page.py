"""The page in headless Chromium."""

import csv
import re
import shutil
import socket
import threading
import zipfile

import pytest
import uvicorn
from filming import CoatEncoder, crossing, scene
from playwright.sync_api import expect, sync_playwright

from ravel import Gallery
from ravel.web.app import create_app
from ravel.web.tokens import Tokens

_OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
TOKEN = "0123456789abcdef"
_MARKUP = "<img src=x onerror=alert(1)>"
expect.set_options(timeout=20_000)


class Server:
    def __init__(self, folder):
        self.folder, self.port = folder, 0

    def start(self):
        gallery = Gallery(self.folder / "index", CoatEncoder())
        app = create_app(gallery, tokens=Tokens(TOKEN), roots=[str(self.folder / "media")])
        listener = socket.create_server(("127.0.0.1", self.port))
        self.port = listener.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}/"
        self._server = uvicorn.Server(uvicorn.Config(app, log_level="error", ws="none"))
        self._thread = threading.Thread(target=self._server.run, args=([listener],))
        self._thread.start()
        return gallery

    def stop(self):
        self._server.should_exit = True
        self._thread.join()


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("Chromium is not on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=_OFFLINE)


@pytest.fixture
def server(tmp_path, detector):
    server = Server(tmp_path)
    server.gallery = server.start()
    yield server
    server.stop()


@pytest.fixture
def photos(server):
    for number, colour in enumerate(["red", "blue", "green"] * 2):
        folder = server.folder / "media" / f"day {number // 3}"
        folder.mkdir(parents=True, exist_ok=True)
        close_up = scene(**{colour: 0}).crop((0, 24 + 9 * (number // 3), 20 + number, 100))
        close_up.save(folder / f"{colour} {_MARKUP}.png")
    server.gallery.add(server.folder / "media")
    return server.folder / "media"


@pytest.fixture
def page(browser, server):
    page, faults = browser.new_page(), []
    page.request.get(f"{server.url}?token={TOKEN}")
    page.on("pageerror", lambda error: faults.append(error))
    page.on("dialog", lambda dialog: faults.append(dialog.message))
    page.on(
        "request",
        lambda r: server.url[:-1] in r.url or r.url.startswith("data:") or faults.append(r.url),
    )
    yield page
    page.close()
    assert not faults


def begin(page, server, description):
    page.goto(server.url)
    page.get_by_label("What you remember").fill(description)
    page.keyboard.press("Enter")
    expect(page.locator(".card").first).to_be_visible()


def answer(page, text):
    page.locator("#answer").fill(text)
    page.keyboard.press("Enter")
    expect(page.locator("dd").last).to_have_text(text)


def downloaded(page, link):
    with page.expect_download() as download:
        link.click()
    return download.value.path()


def test_a_whole_search_with_undo_chips_reload_and_restart(page, server, photos):
    begin(page, server, f"a man {_MARKUP}")
    chips, best = page.locator(".chip"), page.locator(".name").first
    question = page.locator("#question").inner_text()
    answer(page, "a green top")
    expect(best).to_have_text(f"green {_MARKUP}.png")
    page.get_by_role("button", name="Undo").click()
    expect(page.locator("#question")).to_have_text(question)

    tapped = page.locator("#suggestions button").first
    word = tapped.inner_text().split()[-1]
    tapped.click()
    expect(chips.last).to_contain_text(word)
    page.get_by_role("button", name="Not sure, skip").click()
    expect(page.locator("dd").last).to_have_text("skipped")
    answer(page, "a red top")
    page.locator("#answer").fill("Muslim")
    page.get_by_label("Answer", exact=True).click()
    expect(page.locator("#notes")).to_contain_text("religion")
    page.get_by_label(re.compile("^Edit: .*red")).click()
    page.keyboard.type("a blue top\n")
    expect(best).to_contain_text("blue")
    page.get_by_label("Remove: a man").click()
    expect(page.get_by_label("Edit: a man")).to_have_count(0)

    before = page.locator("#search").inner_text()
    server.stop()
    page.get_by_role("button", name="Undo").click()
    expect(page.get_by_role("alert")).to_contain_text("does not answer")
    server.start()
    page.reload()
    expect(best).to_contain_text("blue")
    assert page.locator("#search").inner_text().split() == re.sub(r"↑\d*", "", before).split()
    page.get_by_label("New search").click()
    expect(page.locator("#recent a")).to_contain_text("4 answers")


def test_feedback_filters_and_exports_by_keyboard_and_mouse(page, server, photos):
    begin(page, server, "a person")
    cards = page.locator(".card")
    colour = page.locator(".name").last.inner_text().split()[0]
    for key in ["Escape", *["ArrowRight"] * 5, "l"]:
        page.keyboard.press(key)
    expect(page.locator(".name").nth(1)).to_contain_text(colour)
    for key in ("g", "s", "ArrowRight", "ArrowRight", "x"):
        page.keyboard.press(key)
    expect(cards).to_have_count(5)
    expect(page.locator(".mark")).to_have_count(2)

    archive = zipfile.ZipFile(downloaded(page, page.get_by_text("Save 1 original")))
    assert archive.namelist() == [f"{colour} {_MARKUP}.png"]
    page.get_by_text("Export").click()
    table = downloaded(page, page.get_by_text("Spreadsheet")).read_text("utf-8-sig")
    assert [row["marked"] for row in csv.DictReader(table.splitlines())].count(
        "more like this"
    ) == 1
    page.get_by_text("Export").click()
    report = downloaded(page, page.get_by_text("Report")).read_text()

    page.get_by_role("button", name="Filter", exact=True).click()
    page.locator("[name=folder]").select_option(str(photos / "day 0"))
    expect(page.locator("#summary")).to_contain_text(re.compile("[23] candidates"))
    page.get_by_label("Taken after").fill("2026-01-01T00:00")
    page.get_by_role("button", name="Clear the filters").click()
    expect(cards).to_have_count(5)

    page.goto("about:blank")
    page.set_content(report)
    assert page.evaluate("[...document.images].filter((i) => i.naturalWidth).length") == 5


def test_from_an_empty_index_to_a_moment_in_footage_on_a_phone(page, server, tmp_path):
    crossing(tmp_path / "media" / "camera" / "yard.avi", codec="mpeg4")
    scene(blue=0.5).save(tmp_path / "example.png")
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(f"{server.url}#lost")
    expect(page.get_by_role("alert")).to_contain_text("no such search")
    page.locator("#add-first").click()
    page.get_by_role("button", name="camera").click()
    expect(page.locator("#here")).to_contain_text("camera")
    page.get_by_label("Find each person").check()
    page.get_by_role("button", name="Add this folder").click()
    expect(page.locator("#progress")).to_contain_text("1 file added")
    page.keyboard.press("Escape")

    page.locator("#file").set_input_files(tmp_path / "example.png")
    page.get_by_role("button", name="Search", exact=True).click()
    expect(page.locator(".card")).to_have_count(2)
    expect(page.locator("#answer")).to_be_in_viewport()
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    page.locator(".open").first.click()
    expect(page.locator("#when")).to_contain_text("from 0:03 to 0:09")
    expect(page.locator(".box")).to_be_visible()
    page.get_by_role("button", name="Play this moment").click()
    expect(page.locator("video + .box")).to_be_visible()
