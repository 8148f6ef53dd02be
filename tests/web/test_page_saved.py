"""The list of saved searches in the page."""

import os
from datetime import UTC, datetime

from playwright.sync_api import expect

from web.browsing import begin, first_tap, portrait, press, visit


def test_a_double_click_deletes_one_search_and_undo_brings_it_back(page, shared):
    for colour in ("red", "blue", "green"):
        shared.gallery.search(f"a {colour} top").save()
    visit(page, shared)
    again = first_tap(page, page.get_by_label("Delete the search").first)
    expect(page.locator("#recent a")).to_have_count(2)
    again()
    page.evaluate("fetch('api/gallery').then(() => {})")
    assert len(shared.gallery.searches()) == 2
    press(page, "Undo deleting")
    expect(page.locator("#recent a")).to_have_count(3)
    assert len(shared.gallery.searches()) == 3


def test_every_search_can_be_reached_and_told_apart(page, shared):
    search = shared.gallery.search("a man")
    search.answer("a yellow hat")
    search.save()
    for number in range(55):
        search.record = search.record.model_copy(update={"id": f"{number:024x}", "steps": ()})
        search.save()
    visit(page, shared)
    rows = page.locator("#recent a")
    expect(rows).to_have_count(50)
    expect(page.get_by_text("Show older")).to_be_visible()
    press(page, "Show older")
    expect(rows).to_have_count(56)
    page.get_by_label("Find a saved search").fill("yellow")
    expect(rows).to_have_count(1)
    expect(rows).to_contain_text("a yellow hat")
    page.get_by_label("Find a saved search").clear()


def test_times_are_in_the_browsers_zone(page, shared):
    file = shared.index / "searches" / f"{shared.gallery.search('a man').save()}.json"
    os.utime(file, (datetime(2020, 7, 1, 20, tzinfo=UTC).timestamp(),) * 2)
    visit(page, shared)
    expect(page.locator("#recent a")).to_contain_text("Jul 2, 2020, 8:00")


def test_a_search_from_a_picture_is_listed_by_its_name(page, shared, tmp_path):
    visit(page, shared)
    page.locator("#file").set_input_files(portrait(tmp_path / "Gran.png", "red", 9))
    press(page, "Search", exact=True)
    page.get_by_label("New search").click()
    expect(page.locator("#recent a")).to_contain_text("Gran.png")


def test_a_message_does_not_stay_over_the_next_search(page, shared):
    begin(page, shared)
    address = page.url
    page.goto(f"{shared.url}#lost")
    expect(page.get_by_role("alert")).to_contain_text("no such search")
    page.locator("#recent a").click()
    expect(page.locator(".card").first).to_be_visible()
    assert page.url == address
    expect(page.get_by_role("alert")).to_be_hidden()
