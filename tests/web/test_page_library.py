"""Adding, rescanning and forgetting folders in the page."""

import shutil

from filming import CoatEncoder, record, scene
from playwright.sync_api import expect
from serving import client

from ravel import Gallery
from web.browsing import begin, changes_sent, come_back, portrait, press, visit


def open_the_adder(page):
    page.mouse.move(0, 0)
    page.locator("#add").click()
    expect(page.locator("#pick")).to_be_visible()


def test_find_each_person_shows_and_sets_the_folders_setting(page, server):
    scene(red=0.2, blue=0.8).save(server.media / "pair.png")
    server.gallery.add(server.media, people=True)
    visit(page, server)
    open_the_adder(page)
    box = page.locator("#people")
    was_ticked = box.is_checked()
    box.uncheck()
    press(page, "Add this folder")
    expect(page.locator("#progress")).to_contain_text("media: 1 file")
    assert not server.gallery.catalog.is_person.any() and was_ticked
    page.goto(f"{server.url}#library")
    box = page.locator("#added").get_by_label("Find each person")
    expect(box).not_to_be_checked()
    box.click()
    expect(box).to_be_checked()
    expect(page.locator("#count")).to_have_text("3 items")


def test_adding_a_parent_leaves_the_settings_of_its_folders(page, server):
    (server.media / "yard").mkdir()
    scene(red=0.2).save(server.media / "yard" / "one.png")
    server.gallery.add(server.media / "yard", people=True)
    visit(page, server)
    open_the_adder(page)
    expect(page.locator("#mixed")).to_be_visible()
    press(page, "Add this folder")
    expect(page.locator("#progress")).to_contain_text("1 file unchanged")


def test_an_edited_photo_gets_its_new_thumbnail(page, server):
    server.gallery.add(portrait(server.media / "coat.png", "red", 0).parent)
    begin(page, server)
    picture = page.locator(".card img")
    expect(picture).to_have_js_property("naturalWidth", 20)
    portrait(server.media / "coat.png", "blue", 5)
    open_the_adder(page)
    press(page, "Add this folder")
    expect(page.locator("#progress")).to_contain_text("1 file updated")
    expect(picture).to_have_js_property("naturalWidth", 30)


def test_a_double_click_adds_a_folder_once(page, shared):
    visit(page, shared)
    open_the_adder(page)
    sent = changes_sent(page)
    page.get_by_text("Add this folder").dblclick()
    expect(page.locator("#progress")).to_contain_text("6 files unchanged")
    assert len(sent) == 1
    expect(page.get_by_role("alert")).to_be_hidden()


def test_every_problem_file_is_named_and_can_be_seen_later(page, server):
    for number in range(140):
        (server.media / f"broken {number}.png").write_text(f"no picture {number}")
    whole = record("mjpeg", "avi", range(40, 240, 5))
    (server.media / "cut off.avi").write_bytes(whole[: len(whole) // 2])
    visit(page, server)
    open_the_adder(page)
    press(page, "Add this folder")
    expect(page.locator("#progress")).to_contain_text("140 files skipped, 1 file read only in part")
    server.stop()
    server.start()
    page.goto(f"{server.url}#library")
    page.reload()
    expect(page.locator("#problems h2")).to_have_text("141 problem files")
    press(page, "Show 91 more")
    expect(page.locator("#problems li")).to_have_count(141)
    expect(page.locator("#problems li").last).to_contain_text("cut off.aviRead only in part")


def test_an_add_that_ends_after_its_dialog_was_closed_reports_its_problems(page, server):
    (server.media / "broken.png").write_text("no picture")
    visit(page, server)
    open_the_adder(page)
    with server.gallery._store.writing():  # the add waits for this lock
        press(page, "Add this folder")
        expect(page.locator("#progress")).to_contain_text("Looking for files")
        page.keyboard.press("Escape")
    expect(page.get_by_role("alert")).to_contain_text("1 file skipped")
    page.get_by_role("link", name="See the problem files").click()
    expect(page.locator("#problems li")).to_contain_text("broken.png")


def test_folders_are_rescanned_forgotten_and_brought_back(page, server, photos, tmp_path):
    for number, name in enumerate(["outside", "gone"], 7):
        server.gallery.add(portrait(tmp_path / name / "a.png", "red", number).parent)
    shutil.rmtree(tmp_path / "gone")
    server.gallery.forget(photos / "day 1")
    visit(page, server)
    page.get_by_label("Library").click()
    gone, media, outside = (page.locator("#added li").nth(place) for place in range(3))
    done, count = page.locator("#library .progress"), page.locator("#count")
    expect(gone.locator(".state")).to_have_text("Missing")
    expect(media).to_contain_text("Present3 items")
    expect(outside).to_contain_text("cannot be forgotten or changed from this page")
    expect(outside.get_by_role("button")).to_have_text(["Rescan"])

    portrait(tmp_path / "outside" / "b.png", "blue", 9)
    press(page, "Rescan", outside)
    expect(outside).to_contain_text("2 items")
    expect(done).to_contain_text("outside: 1 file added")
    press(page, "Rescan all")
    expect(done).to_contain_text("3 files left out as forgotten")
    press(page, "Bring back forgotten files")
    expect(done).to_contain_text("media: 3 files added")

    press(page, "Forget:", media)
    press(page, "Cancel")
    assert len(server.gallery) == 9
    press(page, "Forget:", media)
    press(page, "Forget 6 items")
    expect(page.get_by_role("alert")).to_contain_text("Forgot media: 6 items")
    come_back(page)
    expect(count).to_have_text("3 items")
    expect(page.locator("#added li")).to_have_count(2)


def test_a_change_to_the_library_that_is_sent_twice_acts_once(tmp_path):
    gallery, photos = Gallery(tmp_path / "index", CoatEncoder()), tmp_path / "photos"
    gallery.add(portrait(photos / "day 0" / "a.png", "red").parents[1])
    web = client(gallery, roots=[str(photos)])

    def twice(route, **asked):
        key = {"Idempotency-Key": route}
        return [web.post(f"/api/{route}", json=asked, headers=key).json() for _ in range(2)]

    assert twice("forgetting", path=str(photos / "day 0")) == [{"items": 1}] * 2
    for route in ("indexing", "rescan"):
        first, second = twice(route, path=str(photos))
        assert first["id"] == second["id"]
        web.delete("/api/indexing")
    assert web.post("/api/rescan", json={"path": str(tmp_path)}).status_code == 404
