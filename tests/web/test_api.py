import base64
import io
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor

import limits
import pytest
from doubles import WordEncoder, paint
from fastapi.testclient import TestClient
from serving import TOKEN, client

from ravel import Gallery
from ravel.search import snapshots
from ravel.web import guard, schema
from ravel.web.app import MAX_BODY, create_app
from ravel.web.tokens import Tokens


@pytest.fixture
def photos(tmp_path):
    for number in range(12):
        paint(tmp_path / "photos" / f"day {number % 2}" / f"{number // 2}.png", 20 * number)
    paint(tmp_path / "photos" / 'a"\r\n\udcff.png', 7)
    return tmp_path / "photos"


@pytest.fixture
def gallery(tmp_path, photos):
    gallery = Gallery(tmp_path / "index", WordEncoder())
    gallery.add(photos)
    return gallery


@pytest.fixture
def web(gallery, photos):
    return client(gallery, roots=[str(photos)])


def start(web, description="a man in a red top"):
    response = web.post("/api/searches", json={"description": description})
    assert response.status_code == 201, response.text
    return response.json()


def indexed(web, path):
    assert web.post("/api/indexing", json={"path": str(path)}).status_code == 202
    while (status := web.get("/api/indexing").json())["state"] == "running":
        time.sleep(0.02)
    return status


def test_it_gives_what_python_gives_and_what_it_documents(web, gallery):
    search, url = gallery.search("a man in a red top"), f"/api/searches/{start(web)['id']}"
    search.answer("no hat")
    search.like(liked := search.results()[3])
    web.post(f"{url}/answers", json={"text": "no hat"})
    view = web.put(f"{url}/marks/{liked.id}", json={"mark": "like"}).json()
    assert [r["id"] for r in view["results"]] == [r.id for r in search.results(24, fold=True)]
    assert (view["question"], view["liked"]) == (search.question, [liked.id])
    documented = web.get("/openapi.json").json()["components"]["schemas"]
    for name, given in {
        "SearchView": view,
        "ResultView": view["results"][0],
        "ItemDetail": web.get(f"/api/items/{liked.id}").json(),
        "GalleryView": web.get("/api/gallery").json(),
    }.items():
        assert documented[name]["properties"].keys() == given.keys()
        getattr(schema, name).model_validate(given)


def test_people_at_once_are_not_mixed_up(web):
    def session(colour):
        url = f"/api/searches/{start(web, f'a man in a {colour} top')['id']}"
        return web.post(f"{url}/answers", json={"text": f"a {colour} hat"}).json()

    colours = ["red", "blue", "green", "black", "white", "pink", "grey", "brown"]
    with ThreadPoolExecutor(8) as pool:
        views = list(pool.map(session, colours))
        url = f"/api/searches/{views[0]['id']}/answers"
        told = {"text": "no bag", "revision": views[0]["revision"]}
        statuses = sorted(pool.map(lambda _: web.post(url, json=told).status_code, range(4)))
    assert [view["understood"][1:] for view in views] == [
        [f"a {c} top", f"a {c} hat"] for c in colours
    ]
    assert statuses == [200, 409, 409, 409]


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        ({"description": "x" * 2001}, 400, "2,000 characters"),
        ({"description": 7}, 422, "description: "),
        ({"descripton": "a man"}, 422, "descripton"),
        ({"example": base64.b64encode(b"no picture").decode()}, 400, "example cannot be read"),
        ({"description": "a man", "filters": {"after": "soon"}}, 422, "2026-01-31"),
    ],
)
def test_bad_input_names_its_cause(web, body, status, cause):
    response = web.post("/api/searches", json=body)
    assert response.status_code == status and cause in response.json()["error"]
    assert web.get("/api/searches").json() == []


def test_files_are_served_by_id_and_only_as_they_were_indexed(web, photos, tmp_path):
    ids = {result["path"]: result["id"] for result in start(web)["results"]}
    archive = web.get("/api/originals.zip", params={"id": [*ids.values()]}).content
    members = zipfile.ZipFile(io.BytesIO(archive))
    assert sorted(map(members.read, members.namelist())) == sorted(
        path.read_bytes() for path in photos.rglob("*.png")
    )
    assert all(web.get(f"/api/items/{id}/original").is_success for id in ids.values())
    (swapped := photos / "day 0" / "0.png").unlink()
    swapped.symlink_to(paint(tmp_path / "secret.png", 5))
    for what in ("original", "scene"):
        assert web.get(f"/api/items/{ids[str(swapped)]}/{what}").status_code == 404
    for url in (
        "/api/items/..%2F..%2Fsecret.png/original",
        "/%2e%2e/app.py",
        "/api/searches/%2e%2e",
    ):
        assert web.get(url).status_code == 404


def test_what_another_process_forgets_is_gone_at_once(web, gallery, photos, tmp_path, monkeypatch):
    monkeypatch.setattr(snapshots, "_QUICK", -1)  # as in a large index
    gallery.keep_ready()
    view = start(web)
    web.put(f"/api/searches/{view['id']}/marks/{view['results'][0]['id']}", json={"mark": "like"})
    Gallery(tmp_path / "index", WordEncoder()).forget(view["results"][0]["path"])
    assert web.get(f"/api/items/{view['results'][0]['id']}/thumbnail").status_code == 404
    assert web.get(f"/api/searches/{view['id']}").json()["candidates"] == 12
    paint(photos / "new.png", 99)
    assert indexed(web, photos)["report"]["added"] == 1
    assert web.get(f"/api/searches/{view['id']}").json()["candidates"] == 13


def test_folders_are_added_only_under_the_roots(web, gallery, photos, tmp_path):
    paint(tmp_path / "photos-private" / "a.png", 301)
    (photos / "link").symlink_to(tmp_path / "photos-private")
    for path in (tmp_path / "photos-private", photos / "link", f"{photos}/.."):
        assert web.post("/api/indexing", json={"path": str(path)}).status_code == 403
        assert web.get("/api/folders", params={"path": str(path)}).status_code == 403
    assert len(web.get("/api/folders", params={"path": str(photos)}).json()["folders"]) == 2
    assert indexed(web, photos)["state"] == "done" and len(gallery) == 13
    rootless = client(gallery)
    assert "--root" in rootless.post("/api/indexing", json={"path": str(photos)}).json()["error"]


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"host": "localhost:8420", "origin": "http://localhost:8420"}, 200),
        ({"host": "[::1]:8420"}, 200),
        ({"host": "rebound.example:8420"}, 400),
        ({"host": "127.0.0.1.example"}, 400),
        ({"host": "[oops"}, 400),
        ({"origin": "http://127.0.0.1:9999"}, 403),
        ({"origin": "null"}, 403),
        ({"sec-fetch-site": "cross-site"}, 403),
    ],
)
def test_host_and_origin(web, headers, status):
    response = web.get("/api/gallery", headers=headers)
    assert response.status_code == status and response.headers["cache-control"] == "no-store"


def test_a_token_guards_everything(gallery):
    web = TestClient(
        create_app(gallery, tokens=Tokens(TOKEN, {"once"}), names={"desk.example"}),
        "http://desk.example",
    )
    for url in ("/", "/main.js", "/api/gallery", f"/api/gallery?token={TOKEN}", "/?token=é"):
        assert web.get(url).status_code == 401
    assert web.get("/api/gallery", headers={"authorization": f"Bearer {TOKEN}"}).is_success
    assert web.get(f"/?token={TOKEN}").url == "http://desk.example/"
    assert web.get("/api/gallery").is_success
    for status in (200, 401):
        web.cookies.clear()
        assert web.get("/?token=once").status_code == status


def test_the_library_is_listed_and_forgotten_only_under_the_roots(web, gallery, photos, tmp_path):
    gallery.add(outside := paint(tmp_path / "outside.png", 301))
    library = web.get("/api/library").json()
    assert (library["items"], library["elsewhere"], library["folders"][0]["items"]) == (14, 1, 13)
    assert web.post("/api/forgetting", json={"path": str(outside)}).status_code == 403
    asked = {"path": str(photos / "day 0")}
    assert web.post("/api/forgetting", json=asked).json() == {"items": 6}
    assert "has nothing of" in web.post("/api/forgetting", json=asked).json()["error"]


def test_limits_of_size_and_rate(web, monkeypatch):
    assert web.post("/api/searches", content=bytes(MAX_BODY + 1)).status_code == 413
    monkeypatch.setattr(guard, "CHANGES", limits.parse("3/hour"))
    statuses = [web.post("/api/searches", json={"description": "a man"}) for _ in range(4)]
    assert [response.status_code for response in statuses] == [201, 201, 201, 429]
    assert web.get("/api/gallery").is_success


def test_a_number_counts_among_what_the_client_says_it_shows(web):
    view = start(web)
    shown = [result["id"] for result in view["results"]][::-1]
    told = {"text": "the second one is close", "shown": shown}
    assert web.post(f"/api/searches/{view['id']}/answers", json=told).json()["liked"] == [shown[1]]


def test_words_mark_what_is_on_show_and_a_search_can_be_switched_and_ended(web):
    view = start(web)
    url, second = f"/api/searches/{view['id']}", view["results"][1]["id"]
    view = web.post(f"{url}/answers", json={"text": "the second one is close"}).json()
    assert (view["liked"], view["sought"], view["found"]) == ([second], "person", None)
    why = web.get(f"{url}/why/{second}").json()
    assert {*why["fits"], *why["misfits"]} <= {*view["understood"]}
    assert web.put(f"{url}/sought", json={"sought": "thing"}).json()["sought"] == "thing"
    assert "one of" in web.put(f"{url}/sought", json={"sought": "ghost"}).json()["error"]
    view = web.put(f"{url}/found", json={"item": second}).json()
    assert (view["found"]["id"], view["question"]) == (second, None)
