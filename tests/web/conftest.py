"""One browser for all tests, with two tabs that stay loaded: a load costs more than most tests.

One tab has the `shared` server. The other meets each test's own `server` as if after a restart.
"""

import gc
import shutil
from contextlib import contextmanager
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import sync_playwright

from web.browsing import DESKTOP, MARKUP, Server, portrait

_OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
# The page does not poll while it is hidden, which a headless tab never is.
_HIDE = "void Object.defineProperty(document, 'hidden', {value: true, configurable: true})"
_CATCH_UP = """async (root) => {
    const {state} = await import("./state.js");
    for (let tries = 0; tries < 1000 && state.gallery?.roots[0] !== root; tries++) {
        dispatchEvent(new Event("focus"));
        await new Promise((resolve) => setTimeout(resolve, 30));
    }
}"""


@pytest.fixture(scope="package")
def tabs():
    """Two tabs. They are closed with the package, since Playwright occupies the event loop."""
    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("Chromium is not on the PATH")
    with sync_playwright() as playwright:
        flags = [*_OFFLINE, "--disable-gpu"]
        browser = playwright.chromium.launch(executable_path=chromium, args=flags)
        context = browser.new_context(locale="en-US", timezone_id="Pacific/Auckland")
        gc.freeze()  # each new catalog starts a collection, which need not walk all of torch
        yield {"own": context.new_page(), "shared": context.new_page()}
        gc.unfreeze()


@contextmanager
def _serving(folder, port=0):
    server = Server(folder, port)
    server.start()
    yield server
    server.stop()
    server.adder.close()


def _add_photos(server):
    """Add red, blue and green coats from each of two days. Those of the first day have dates."""
    for number, colour in enumerate(["red", "blue", "green"] * 2):
        day = number // 3
        taken = None if day else f"2019:07:0{number + 1} 12:00:00"
        path = server.media / f"day {day}" / f"{colour} {day} {MARKUP}.png"
        portrait(path, colour, number, taken)
    server.gallery.add(server.media)
    return server.media


@pytest.fixture(autouse=True)
def usual_priority(monkeypatch):
    """On a busy machine, an indexing at low priority would hardly move."""
    monkeypatch.setattr("ravel.web.indexing_jobs._NICENESS", 0)


@pytest.fixture
def server(tmp_path, detector, tabs):
    with _serving(tmp_path, urlsplit(tabs["own"].url).port or 0) as server:
        yield server


@pytest.fixture
def photos(server):
    return _add_photos(server)


@pytest.fixture(scope="package")
def _shared(tmp_path_factory):
    with _serving(tmp_path_factory.mktemp("shared")) as server:
        _add_photos(server)
        yield server


@pytest.fixture
def shared(_shared):
    """A server that has the photos, and no saved search."""
    shutil.rmtree(_shared.index / "searches", ignore_errors=True)
    return _shared


@pytest.fixture
def page(tabs, request):
    """A tab that is let in to the test's server. A script's error or a foreign request fails it."""
    is_shared, faults = "shared" in request.fixturenames, []
    server = request.getfixturevalue("shared" if is_shared else "server")
    tab, ours = tabs["shared" if is_shared else "own"], (server.url, f"blob:{server.url}", "data:")
    listeners = {
        "pageerror": lambda error: faults.append(error),
        "dialog": lambda dialog: faults.append(dialog.message),
        "request": lambda request: request.url.startswith(ours) or faults.append(request.url),
    }
    tab.bring_to_front()  # one at the back draws a frame a second, and each click waits for two
    tab.set_viewport_size(DESKTOP)
    tab.emulate_media(color_scheme="light", reduced_motion="reduce")
    tab.request.get(f"{server.url}?token={server.token}")
    tab.evaluate("delete document.hidden")
    if tab.url.startswith(server.url):
        tab.evaluate(_CATCH_UP, str(server.media))
    for event, listener in listeners.items():
        tab.on(event, listener)
    yield tab
    tab.unroute_all()
    tab.mouse.move(0, 0)
    tab.goto(f"{server.url}#library")
    tab.evaluate(_HIDE)
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    assert not faults
