"""The page on a phone, and under an accessibility checker."""

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from web.browsing import DESKTOP, PHONE, answer, begin, portrait, press, skip_until, tick

_KEYBOARD_UP = PHONE | {"height": 360}
_TOLD = "a man in a red top, blue jeans, white shoes, a black hat, glasses and a green backpack"
_VIOLATIONS = """axe.run({resultTypes: ["violations"]}).then(({violations}) =>
    violations.map(({id, nodes}) => [id, nodes.map(({html}) => html)]))"""


@pytest.fixture
def phone(page, shared):
    page.set_viewport_size(PHONE)
    begin(page, shared, _TOLD)
    return page


def test_the_export_menu_opens_on_the_screen(phone):
    phone.get_by_text("Export", exact=True).click()
    for width in (390, 360, 320):
        phone.set_viewport_size(PHONE | {"width": width})
        expect(phone.get_by_text("Spreadsheet")).to_be_in_viewport(ratio=1)
        assert phone.evaluate("document.documentElement.scrollWidth") == width


def test_chips_leave_room_for_the_pictures(phone):
    answer(phone, "a yellow scarf, brown gloves, long hair, a beard and an umbrella")
    card, question = (phone.locator(name).first.bounding_box() for name in (".card", "#ask"))
    assert card["y"] + card["height"] < question["y"]


def test_a_chips_cross_is_as_large_as_a_finger(phone):
    cross = phone.get_by_label("Remove: a man").bounding_box()
    assert min(cross["width"], cross["height"]) >= 44


def test_the_question_and_an_edit_stay_in_view_above_the_keyboard(phone):
    phone.locator("#answer").click()
    phone.set_viewport_size(_KEYBOARD_UP)
    for name in ("#question", "#answer", "#ask .primary"):
        expect(phone.locator(name)).to_be_in_viewport(ratio=1)
    assert phone.locator("#ask").bounding_box()["height"] < _KEYBOARD_UP["height"] / 2
    answer(phone, "no coat")
    press(phone, "Edit: a man")
    expect(phone.get_by_role("button", name="Save")).to_be_in_viewport(ratio=1)
    phone.keyboard.type("a woman")
    press(phone, "Save")
    expect(phone.get_by_label("Edit: a woman")).to_be_visible()


def test_every_screen_passes_the_accessibility_checker(page, server, photos):
    def check(shown, looks=((DESKTOP, "light"),)):
        expect(page.locator(shown).first).to_be_visible()
        for size, theme in looks:
            page.set_viewport_size(size)
            page.emulate_media(color_scheme=theme)
            assert page.evaluate(_VIOLATIONS) == []
            assert page.evaluate("document.documentElement.scrollWidth") <= size["width"]

    both = (PHONE, "dark"), (DESKTOP, "light")
    portrait(photos / "seventh.png", "red", 7)
    (photos / "broken.png").write_text("no picture")
    server.gallery.add(photos)
    begin(page, server, "a man in a coat since 2018")
    page.evaluate(Axe().axe_script)
    skip_until(page, "Which of these")
    tick(page, 0)
    press(page, "Filter", exact=True)
    press(page, "Edit:")
    check("#choices img", both)
    page.locator(".card", has_text="blue 0").locator(".open").click()
    check("#stage img")
    press(page, "Found it", page.locator("#viewer"))
    check("#around img")
    page.get_by_label("New search").click()
    check("#recent a")
    page.get_by_label("Library").click()
    check("#problems li", both)
    press(page, "Forget:")
    check("#confirm")
    press(page, "Cancel")
    press(page, "Add a folder")
    check("#folders")
