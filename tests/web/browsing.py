"""A server in a thread, pictures for it, and what a user does in its page."""

import socket
import threading
import time

import uvicorn
from filming import COATS, CoatEncoder, scene
from playwright.sync_api import expect
from serving import TOKEN

from ravel import Gallery
from ravel.web.app import create_app
from ravel.web.tokens import Tokens

MARKUP = "<img src=x onerror=alert(1)>"
DESKTOP, PHONE = {"width": 900, "height": 600}, {"width": 360, "height": 700}
expect.set_options(timeout=20_000)


class Server:
    """Serves one index, on the same port each time that it is started."""

    def __init__(self, folder, port):
        self.index, self.media, self.port = folder / "index", folder / "media", port
        self.encoder, self.token, self._thread = CoatEncoder(), TOKEN, None
        self.media.mkdir()

    def start(self):
        self.gallery = Gallery(self.index, self.encoder)
        app = create_app(self.gallery, tokens=Tokens(self.token), roots=[str(self.media)])
        self.adder = app.state.adder
        listener = socket.create_server(("127.0.0.1", self.port))
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.port = listener.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}/"
        self._server = uvicorn.Server(uvicorn.Config(app, log_level="error", ws="none"))
        self._thread = threading.Thread(target=self._server.run, args=([listener],), daemon=True)
        self._thread.start()

    def stop(self):
        self._server.should_exit = True
        self._thread.join()

    def from_outside(self):
        """Open the index as a command in another process would."""
        return Gallery(self.index, CoatEncoder())


class HeldEncoder(CoatEncoder):
    """It encodes `free` pictures, and then waits until it is `released`."""

    def __init__(self, free):
        super().__init__()
        self.free, self.released = free, threading.Event()

    def encode_images(self, images):
        if self.images >= self.free:
            self.released.wait()
        return super().encode_images(images)


def portrait(path, colour, number=0, taken=None):
    """Write a close-up of a coat. No two numbers give pictures that are folded."""
    path.parent.mkdir(parents=True, exist_ok=True)
    image = scene(**{colour: 0}).crop((0, 24 + 12 * [*COATS].index(colour), 20, 84))
    image = image.resize((20 + number % 8 * 2, 60 + number // 8 * 5))
    image.paste((number * 47 % 256, number * 83 % 256, 255), (0, 0, image.width, 14))
    if taken:
        image.getexif()[36867] = taken
    image.save(path, "PNG", exif=image.getexif())
    return path


def visit(page, server):
    """Go to the first screen. A tab that has the page already does not load it again."""
    page.goto(f"{server.url}#")
    come_back(page)


def begin(page, server, description="a person"):
    visit(page, server)
    page.get_by_label("What you remember").fill(description)
    page.keyboard.press("Enter")
    expect(page.locator(".card").first).to_be_visible()


def answer(page, text):
    page.locator("#answer").fill(text)
    page.keyboard.press("Enter")
    expect(page.locator("dd").last).to_have_text(text)


def press(page, name, within=None, exact=False):
    """Click a button, after moving away, so that it is not the second half of a double click."""
    page.mouse.move(0, 0)
    (within or page).get_by_role("button", name=name, exact=exact).first.click()


def tick(page, *places):
    for place in places:
        press(page, "Select", page.locator(".card").nth(place))


def skip_until(page, question):
    while not page.locator("#question").inner_text().startswith(question):
        answered = page.locator("dd").count()
        press(page, "Not sure, skip")
        expect(page.locator("dd")).to_have_count(answered + 1)


def first_tap(page, target):
    """Click once, and return a function that clicks there again, 250 ms later by the event's clock.

    So the page has time to change between the two, however slow the machine is.
    """
    target.hover()
    box, input, start = target.bounding_box(), page.context.new_cdp_session(page), time.time()
    where = {"x": box["x"] + box["width"] / 2, "y": box["y"] + box["height"] / 2}

    def tap(delay):
        for kind in ("mousePressed", "mouseReleased"):
            event = {"type": kind, "button": "left", "clickCount": 1, "timestamp": start + delay}
            input.send("Input.dispatchMouseEvent", where | event)

    tap(0)
    return lambda: tap(0.25)


def changes_sent(page):
    """Return a list that gathers each further request that would change something."""
    sent = []
    page.on("request", lambda request: request.method == "GET" or sent.append(request))
    return sent


def come_back(page):
    """Return to the tab, which makes the page look for changes without waiting for its timer."""
    page.evaluate("dispatchEvent(new Event('focus'))")


def downloaded(page, target):
    page.mouse.move(0, 0)
    with page.expect_download() as download:
        target.click()
    return download.value.path()


def export(page, kind):
    page.get_by_text("Export", exact=True).click()
    return downloaded(page, page.get_by_text(kind)).read_text("utf-8-sig")


def names(page):
    return page.locator(".name").all_text_contents()
