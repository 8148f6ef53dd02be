"""The page while its server is lost or restarted, or its index changes under it."""

import threading

import pytest
from drives import Drives
from filming import CoatEncoder
from playwright.sync_api import expect

from ravel.index.ingest.encoding import BATCH
from ravel.search import snapshots
from web.browsing import (
    HeldEncoder,
    answer,
    begin,
    come_back,
    export,
    portrait,
    press,
    tick,
    visit,
)


@pytest.fixture
def held(server):
    """Restart the server with an encoder that stalls after the first commit of its folder."""
    for number in range(BATCH + 1):
        portrait(server.media / f"{number}.png", "red", number)
    server.stop()
    server.encoder = encoder = HeldEncoder(free=BATCH)
    server.start()
    yield encoder
    encoder.released.set()


def add_the_root(page, server):
    visit(page, server)
    page.locator("#add-first").click()
    press(page, "Add this folder")
    expect(page.locator("#progress")).to_contain_text(f"{BATCH} of")


def test_it_names_a_lost_server_and_a_new_token_and_then_goes_on(page, server, photos):
    begin(page, server)
    server.stop()
    page.locator("#answer").fill("a green top")
    press(page, "Not sure, skip")
    expect(page.get_by_role("alert")).to_contain_text("does not answer")
    page.get_by_label("New search").click()
    expect(page.get_by_label("What you remember")).to_be_visible()
    page.go_back()
    page.locator("#answer").press("Enter")
    expect(page.locator("#answer")).to_have_value("a green top")
    server.start()
    expect(page.get_by_role("alert")).to_be_hidden()
    page.locator("#answer").press("Enter")
    expect(page.locator("dd")).to_have_text(["a green top"])

    server.stop()
    server.token = "another-token-0123"
    server.start()
    press(page, "Not sure, skip")
    expect(page.get_by_role("alert")).to_contain_text("no longer accepts this page")
    page.request.get(f"{server.url}?token={server.token}")
    come_back(page)
    expect(page.get_by_role("alert")).to_be_hidden()
    answer(page, "a red top")


def test_an_answer_whose_reply_is_lost_counts_once(page, shared):
    begin(page, shared)

    def lose_the_reply(route):
        assert route.fetch().ok
        route.abort()

    page.route("**/answers?*", lose_the_reply, times=1)
    answer(page, "a red top")
    expect(page.locator("dd")).to_have_count(1)
    expect(page.get_by_role("alert")).to_be_hidden()

    search = shared.gallery.resume(page.evaluate("location.hash")[1:])
    search.answer("no hat")  # in another tab
    search.save()
    page.locator("#answer").fill("blue")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("moved on")
    expect(page.locator("dd")).to_have_text(["a red top", "no hat"])
    expect(page.locator("#answer")).to_have_value("blue")


def test_a_search_can_start_as_soon_as_pictures_are_in(held, page, server):
    add_the_root(page, server)
    page.keyboard.press("Escape")
    expect(page.get_by_label("What you remember")).to_be_visible()
    page.get_by_label("What you remember").fill("a person")
    page.keyboard.press("Enter")
    expect(page.locator("#summary")).to_contain_text(f"{BATCH} candidates")
    held.released.set()
    expect(page.locator("#summary")).to_contain_text(f"{BATCH + 1} candidates")


def test_an_add_that_the_server_did_not_outlive_says_so_and_can_go_on(held, page, server):
    add_the_root(page, server)
    server.stop()
    press(page, "Stop")
    expect(page.get_by_role("alert")).to_contain_text("does not answer")
    held.released.set()
    server.adder.stop()
    server.encoder = CoatEncoder()
    server.start()
    expect(page.locator("#progress")).to_contain_text("stopped when the server did")
    press(page, "Go on")
    expect(page.locator("#progress")).to_contain_text("unchanged")
    expect(page.locator("#count")).to_have_text(f"{BATCH + 1} items")


def test_what_is_forgotten_leaves_an_open_search(page, server, photos):
    begin(page, server, "a man in a red top")
    page.locator(".open").first.click()
    expect(page.locator("#stage img")).to_be_visible()
    server.from_outside().forget(page.locator("#where").text_content())
    come_back(page)
    expect(page.locator("#viewer")).to_be_hidden()
    expect(page.get_by_role("alert")).to_contain_text("no longer in the index")
    expect(page.locator("#count")).to_have_text("5 items")
    expect(page.locator("#summary")).to_contain_text("5 candidates")

    page.route("**/api/status", lambda route: None)  # so that Export is the first to find out
    server.from_outside().forget(photos)
    page.get_by_text("Export", exact=True).click()
    press(page, "Report")
    expect(page.get_by_role("alert")).to_contain_text("has no pictures")


def test_results_follow_the_watcher(page, server, photos):
    begin(page, server)
    server.adder.watch()
    next(photos.rglob("red 0*")).unlink()
    for number in (7, 8):
        portrait(photos / f"new {number}.png", "red", number)
    expect(page.locator(".card", has_text="new")).to_have_count(2)
    expect(page.locator(".card", has_text="red 0")).to_have_count(0)
    expect(page.locator("#count")).to_have_text("7 items")


def test_items_of_an_unplugged_drive_are_marked(page, server, photos, tmp_path, monkeypatch):
    drives = Drives(tmp_path / "shelf").install(monkeypatch.setattr)
    card = drives.plug("card", tmp_path / "card")
    server.gallery.add(portrait(card / "DCIM" / "away.png", "red", 7).parent)
    begin(page, server)
    away = page.locator(".card", has_text="away")
    for one in (away, page.locator(".card", has_text="red 0")):
        press(page, "Select", one)
    drives.unplug("card")
    come_back(page)
    expect(away).to_contain_text("Offline")
    expect(page.locator("#selection")).to_contain_text("2 selected, 1 offline")
    expect(page.locator("#copy")).to_have_text("Save 1 original")
    away.locator(".open").click()
    expect(page.locator("#stage")).to_contain_text("Its drive is offline")
    page.goto(f"{server.url}#library")
    expect(page.locator("#added li", has_text="DCIM").locator(".state")).to_have_text("Offline")


def test_an_index_that_loads_in_the_background(page, server, photos, monkeypatch):
    monkeypatch.setattr(snapshots, "_QUICK", -1)  # as in a large index
    monkeypatch.setattr(snapshots, "_COOLDOWN", 0)
    server.gallery.keep_ready()
    loading, loaded, renew = threading.Event(), threading.Event(), snapshots.Snapshots.renew
    monkeypatch.setattr(
        snapshots.Snapshots, "renew", lambda self: (loading.set(), loaded.wait(60), renew(self))
    )
    begin(page, server)
    server.from_outside().add(portrait(photos / "new.png", "red", 7))
    answer(page, "a red top")
    assert loading.wait(60)
    expect(page.locator("#summary")).to_contain_text("6 candidates")
    loaded.set()
    expect(page.locator("#summary")).to_contain_text("7 candidates")
    expect(page.locator("#count")).to_have_text("7 items")


def test_an_index_in_s3(bucket, page, server):
    for number, colour in enumerate(["red", "blue", "green"]):
        portrait(server.media / f"{colour}.png", colour, number)
    bucket.pipe("pictures/first", b"1")  # returns once the store has made its volumes
    server.stop()
    server.index = "s3://pictures/desk"
    server.start()
    visit(page, server)
    page.locator("#add-first").click()
    press(page, "Add this folder")
    expect(page.locator("#progress")).to_contain_text("3 files added")
    page.keyboard.press("Escape")
    begin(page, server)
    answer(page, "a blue top")
    expect(page.locator(".name").first).to_have_text("blue.png")
    expect(page.locator(".card img").first).not_to_have_js_property("naturalWidth", 0)
    tick(page, 0)
    assert export(page, "Report").count("<article>") == 1
    page.get_by_label("New search").click()
    press(page, "Delete the search")
    press(page, "Undo deleting")
    expect(page.locator("#recent a")).to_have_count(1)
    page.get_by_label("Library").click()
    press(page, "Forget:")
    press(page, "Forget 3 items")
    expect(page.locator("#count")).to_have_text("0 items")
    assert not bucket.glob("pictures/**/*.jpg")
