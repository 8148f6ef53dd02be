import shutil

import pytest
from playwright.sync_api import sync_playwright

from web.browsing import DESKTOP, MARKUP, Server, portrait

_OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
_FRUGAL = ["--disable-gpu", "--disable-features=SpareRendererForSitePerProcess,BackForwardCache"]


@pytest.fixture(scope="package")
def tab():
    """One tab for all tests. It is closed with the package, since it occupies the event loop."""
    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("Chromium is not on the PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=_OFFLINE + _FRUGAL)
        yield browser.new_context(locale="en-US", timezone_id="Pacific/Auckland").new_page()


@pytest.fixture
def server(tmp_path, detector):
    server = Server(tmp_path)
    server.start()
    yield server
    server.stop()
    server.adder.close()


@pytest.fixture
def photos(server):
    """Red, blue and green coats on each of two days. Those of the first day have dates."""
    for number, colour in enumerate(["red", "blue", "green"] * 2):
        day = number // 3
        taken = None if day else f"2019:07:0{number + 1} 12:00:00"
        portrait(
            server.media / f"day {day}" / f"{colour} {day} {MARKUP}.png", colour, number, taken
        )
    server.gallery.add(server.media)
    return server.media


@pytest.fixture
def page(tab, server):
    """The tab, let in to this test's server. A script's error or a foreign request fails it."""
    faults = []
    ours = (server.url, f"blob:{server.url}", "data:")
    listeners = {
        "pageerror": lambda error: faults.append(error),
        "dialog": lambda dialog: faults.append(dialog.message),
        "request": lambda request: request.url.startswith(ours) or faults.append(request.url),
    }
    tab.set_viewport_size(DESKTOP)
    tab.emulate_media(color_scheme="light", reduced_motion="reduce")
    tab.request.get(f"{server.url}?token={server.token}")
    for event, listener in listeners.items():
        tab.on(event, listener)
    yield tab
    tab.unroute_all()
    tab.goto("about:blank")
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    assert not faults
