"""A search in the page, in headless Chromium."""

import csv
import re
import zipfile

from filming import crossing, scene
from playwright.sync_api import expect

from web.browsing import (
    MARKUP,
    PHONE,
    answer,
    begin,
    changes_sent,
    come_back,
    downloaded,
    export,
    first_tap,
    names,
    portrait,
    press,
    skip_until,
    tick,
    visit,
)


def test_a_whole_search_with_undo_chips_and_a_reload(page, shared):
    page.emulate_media(reduced_motion="no-preference")
    begin(page, shared, f"a man {MARKUP}")
    best, question = page.locator(".name").first, page.locator("#question").inner_text()
    answer(page, "a green top")
    expect(best).to_have_text(re.compile(f"green . {re.escape(MARKUP)}"))
    page.emulate_media(reduced_motion="reduce")
    press(page, "Undo")
    expect(page.locator("#question")).to_have_text(question)
    answer(page, "a red top")
    page.locator("#answer").fill("Muslim")
    press(page, "Answer", exact=True)
    expect(page.locator("#notes")).to_contain_text("religion")
    press(page, re.compile("^Edit: .*red"))
    page.keyboard.type("a blue top\n")
    expect(best).to_contain_text("blue")
    press(page, "Remove: a man")
    expect(page.get_by_label("Edit: a man")).to_have_count(0)

    before = page.locator("#search").inner_text()
    page.reload()
    expect(best).to_contain_text("blue")
    assert page.locator("#search").inner_text().split() == re.sub(r"↑\d*", "", before).split()
    page.get_by_label("New search").click()
    expect(page.locator("#recent a")).to_contain_text("2 answers")


def test_marks_and_a_selection_by_keyboard(page, shared):
    begin(page, shared)
    colour = names(page)[-1].split()[0]
    for key in ["Escape", *["ArrowRight"] * 5, "l"]:
        page.keyboard.press(key)
    expect(page.locator(".name").nth(1)).to_contain_text(colour)
    for key in ("g", "s", "ArrowRight", "ArrowRight", "x"):
        page.keyboard.press(key)
    expect(page.locator(".card")).to_have_count(5)
    archive = zipfile.ZipFile(downloaded(page, page.get_by_text("Save 1 original")))
    assert archive.namelist() == names(page)[:1]
    press(page, "Clear the selection")
    report = export(page, "Report")
    with page.context.new_page() as alone:
        alone.set_content(report)
        assert alone.evaluate("[...document.images].filter((i) => i.naturalWidth).length") == 5


def test_an_export_holds_the_ticked_items_and_says_so(page, shared):
    begin(page, shared)
    tick(page, 0, 2, 4)
    rows = csv.DictReader(export(page, "Spreadsheet").splitlines())
    assert [row["path"].rpartition("/")[2] for row in rows] == names(page)[::2]
    assert export(page, "Report").count("<article>") == 3
    expect(page.locator("#export")).to_contain_text("Only the 3 selected items")


def test_what_is_rejected_or_forgotten_leaves_the_grid_and_the_selection(page, server, photos):
    original = portrait(photos / "first.png", "red", 7)
    (photos / "retouched.png").write_bytes(original.read_bytes() + b"\0")
    server.gallery.add(photos)
    begin(page, server)
    expect(page.locator(".card")).to_have_count(7)
    press(page, "Not this", page.locator(".card", has_text="+1 similar"))
    expect(page.locator("#summary")).not_to_contain_text("8 candidates")
    expect(page.locator(".card")).to_have_count(6)  # no copy takes the folded card's place

    tick(page, 0, 1, 2, 3)
    ticked = names(page)[:4]
    press(page, "Not this", exact=True)
    expect(page.locator("#copy")).to_have_text("Save 3 originals")
    server.from_outside().forget(next(photos.rglob(ticked[1])))
    come_back(page)
    expect(page.locator("#copy")).to_have_text("Save 2 originals")
    page.locator("#answer").fill("in 2001")
    page.keyboard.press("Enter")
    expect(page.locator("#limits")).to_contain_text("2001")
    expect(page.locator("#selection img")).to_have_count(2)
    assert zipfile.ZipFile(downloaded(page, page.locator("#copy"))).namelist() == ticked[2:]
    press(page, "Clear the selection")
    expect(page.locator("#selection")).to_be_hidden()


def test_a_double_tap_gives_one_answer(page, shared):
    page.set_viewport_size(PHONE)  # where the next question's buttons come to the same places
    begin(page, shared)
    sent = changes_sent(page)
    for round, target in enumerate(["#skip", "#suggestions button"], 1):
        page.mouse.move(0, 0)
        again = first_tap(page, page.locator(target).first)
        expect(page.locator("dd")).to_have_count(round)
        again()
        page.evaluate("fetch('api/gallery').then(() => {})")
        assert len(sent) == round


def test_what_is_typed_after_a_click_goes_to_the_answer_box(page, shared):
    begin(page, shared)
    page.locator("#suggestions button").first.click()
    expect(page.locator("dd")).to_have_count(1)
    page.keyboard.type("blue")
    expect(page.locator("#answer")).to_have_value("blue")
    press(page, "More like this")
    expect(page.locator("#marks button")).to_have_count(1)
    sent = changes_sent(page)
    page.keyboard.type("s, dark red")
    expect(page.locator("#answer")).to_have_value("blues, dark red")
    assert not sent


def test_typed_text_outlasts_a_tap_on_a_suggestion(page, shared):
    begin(page, shared)
    page.locator("#answer").fill("with a dog")
    page.locator("#suggestions button").first.click()
    expect(page.locator("dd")).to_have_count(1)
    expect(page.locator("#answer")).to_have_value("with a dog")


def test_an_edit_outlasts_a_click_elsewhere_and_has_a_save_button(page, shared):
    begin(page, shared, "a man in a red top")
    press(page, "Edit: a red top")
    page.keyboard.type("a blue top")
    page.locator("#summary").click()
    expect(page.get_by_label("Instead of a red top")).to_have_value("a blue top")
    press(page, "Save", exact=True)
    expect(page.locator(".name").first).to_contain_text("blue")


def test_a_day_alone_filters_and_a_reversed_range_is_named(page, shared):
    begin(page, shared)
    summary = page.locator("#summary")
    press(page, "Filter", exact=True)
    page.get_by_label("Taken after").press_sequentially("07022019")
    expect(summary).to_contain_text("2 candidates")
    page.get_by_label("Taken before").fill("2019-07-02")
    expect(summary).to_contain_text("1 candidate,")
    page.get_by_label("Taken before").fill("2019-07-01")
    expect(page.locator("#filters")).to_contain_text("The range is reversed")
    page.locator("[name=folder]").select_option(str(shared.media / "day 1"))
    press(page, "Clear the filters")
    expect(summary).to_contain_text("6 candidates")
    expect(page.get_by_label("Taken before")).to_have_value("")


def test_the_undated_are_counted_in_the_chosen_folder(page, shared):
    begin(page, shared)
    filters = {"folder": str(shared.media / "day 0"), "after": "2019-01-01"}
    url = f"{shared.url}api/searches/{page.evaluate('location.hash')[1:]}/filters"
    assert page.request.put(url, data=filters).ok
    page.reload()
    expect(page.locator(".card")).to_have_count(3)
    expect(page.locator("#notes")).not_to_contain_text("no capture time")
    press(page, "Remove the filter: In day 0")
    expect(page.locator("#notes")).to_contain_text("no capture time are left out: 3.")


def test_a_time_in_words_shows_as_a_filter_that_can_be_removed(page, shared):
    begin(page, shared, "a person on 2 July 2019")
    expect(page.locator("#limits")).to_contain_text("on 2 July 2019 (Jul 2, 2019)")
    expect(page.locator("#notes")).to_contain_text("no capture time are kept: 3.")
    press(page, "Filter", exact=True)
    page.get_by_label("Keep undated items").click()
    expect(page.locator(".card")).to_have_count(1)
    press(page, "Remove the filter")
    expect(page.locator(".card")).to_have_count(6)


def test_a_double_click_on_not_this_rules_out_one(page, shared):
    begin(page, shared)
    sent = changes_sent(page)
    page.get_by_label("Not this").first.dblclick()
    expect(page.locator("#search")).not_to_have_attribute("aria-busy", "true")
    expect(page.locator(".card")).to_have_count(5)
    assert len(sent) == 1


def test_not_this_in_the_viewer_goes_on_to_the_next(page, shared):
    begin(page, shared)
    following = names(page)[1]
    page.locator(".open").first.click()
    press(page, "Not this", page.locator("#viewer"))
    expect(page.locator("#viewer[open] #viewed")).to_contain_text(following)


def test_one_undo_takes_back_all_the_marks_of_an_answer(page, shared):
    begin(page, shared)
    answer(page, "not 1, 3")
    expect(page.locator(".card")).to_have_count(4)
    press(page, "Undo")
    expect(page.locator(".card")).to_have_count(6)


def test_pictures_are_asked_about_and_nothing_fits_keeps_the_results(page, server, photos):
    for number in range(8, 20):
        portrait(photos / f"{number}.png", ["red", "blue", "green"][number % 3], number)
    server.gallery.add(photos)
    begin(page, server, "a submarine")
    expect(page.locator("#notes")).to_contain_text("Nothing here seems")
    expect(page.locator(".card")).to_have_count(18)
    skip_until(page, "Which of these")
    press(page, "Enlarge picture B")
    expect(page.locator("#stage .frame img")).to_be_visible()
    page.keyboard.press("Escape")
    press(page, "None of these")
    expect(page.locator("dd").last).to_have_text("none of these")
    press(page, "Undo")
    expect(page.locator("dd").last).to_have_text("skipped")
    press(page, "Picture B is closest")
    expect(page.locator("dd").last).to_have_text("picture B")
    expect(page.locator("#nothing-fits")).to_have_count(0)


def test_a_search_ends_with_the_original_and_what_was_taken_around_it(page, shared):
    begin(page, shared, "a man in a blue top")
    press(page, "Found it", page.locator(".card", has_text="blue 0"))
    expect(page.locator("#match")).to_contain_text("Found: blue 0")
    expect(page.locator("#match-when")).to_contain_text("Jul 2, 2019")
    for side, name in (("Just before", "red 0"), ("Just after", "green 0")):
        expect(page.locator("#around section", has_text=side).get_by_label(name)).to_be_visible()
    saved = downloaded(page, page.get_by_text("Save the original"))
    assert saved.read_bytes() == next(shared.media.rglob("blue 0*")).read_bytes()
    assert export(page, "Report").count("<article>") == 1
    press(page, "Keep looking")
    expect(page.locator("#question")).to_be_visible()


def test_a_clear_candidate_is_asked_about(page, shared):
    only = str(next(shared.media.rglob("blue 0*")))
    page.goto(f"{shared.url}#{shared.gallery.search('a man', within=only).save()}")
    expect(page.locator("#question")).to_contain_text("Is this the one")
    press(page, "No", exact=True)
    expect(page.locator("#none")).to_be_visible()
    press(page, "Undo")
    press(page, "Yes, that")
    expect(page.locator("#match")).to_contain_text("Found: blue 0")


def test_from_an_empty_index_to_a_moment_in_footage_on_a_phone(page, server, tmp_path):
    crossing(server.media / "camera" / "yard.avi", codec="mpeg4")
    scene(blue=0.5).save(tmp_path / "example.png")
    page.set_viewport_size(PHONE)
    visit(page, server)
    page.locator("#add-first").click()
    press(page, "camera")
    expect(page.locator("#here")).to_contain_text("camera")
    page.get_by_label("Find each person").check()
    press(page, "Add this folder")
    expect(page.locator("#progress")).to_contain_text("1 file added")
    page.keyboard.press("Escape")

    page.locator("#file").set_input_files(tmp_path / "example.png")
    press(page, "Search", exact=True)
    expect(page.locator(".card")).to_have_count(2)
    tick(page, 0, 1)
    expect(page.locator("#copy")).to_have_text("Save 1 original")  # two people, in one video
    page.locator(".open").first.click()
    expect(page.locator("#when")).to_contain_text("from 0:03 to 0:09")
    expect(page.locator(".box")).to_be_visible()
    press(page, "Found it", page.locator("#viewer"))
    press(page, "Play this moment", page.locator("#ending"))
    expect(page.locator("#ending video + .box")).to_be_visible()
