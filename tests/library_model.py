"""A plain model of a library, and the random steps that are taken on it and on a real index."""

import multiprocessing
import os
import random
import time
from pathlib import Path

from doubles import WordEncoder, paint
from drives import Drives
from PIL import Image

from ravel import Gallery
from ravel.index.ingest import encoding

HOME, CARDS, SHARE = "home", ("card-a", "card-b"), "share"
FOLDERS, NAMES, MOST_FILES = ("a", "b", "a/c"), [f"{n}.png" for n in range(6)], 24
_PROCESSES = multiprocessing.get_context("forkserver")


def traces(*folders):
    """All the bytes and names under some folders."""
    paths = [path for folder in folders for path in Path(folder).rglob("*")]
    return b"\n".join(os.fsencode(p.name) + (p.read_bytes() if p.is_file() else b"") for p in paths)


def vector_of(number):
    return WordEncoder().encode_images(
        [Image.new("RGB", (1, 1), (number % 256, number // 256, 99))]
    )[0]


def _doomed(index, drives, method, arguments, options, ready):
    drives.install(setattr)
    encoding.BATCH = 2
    work = getattr(Gallery(index, WordEncoder()), method)
    ready.set()
    work(*arguments, **options)


class Library:
    """Pictures are numbers, and no two files on the drives have the same one.

    `disk` and `held` map a drive and a path on it to a picture: as it is, and as last indexed.
    """

    def __init__(self, folder, seed, setattr):
        _PROCESSES.set_forkserver_preload([__name__])
        self.folder, self.random, self.last = folder, random.Random(seed), 0
        self.drives = Drives(folder / "shelf").install(setattr)
        self.gallery = Gallery(folder / "index", WordEncoder())
        self.disk, self.held, self.roots = {}, {}, {}
        self.out, self.out_copies, self.marks, self.ids = set(), set(), {}, {}
        self.kills, self.took = 0, {"add": 0.2, "forget": 0.1}
        self.unfinished, self._vectors = False, {}
        self.drives.plug(SHARE, folder / "net")
        for drive in (HOME, SHARE):  # by which a share is known, and a search is never empty
            self._write((drive, "fixed.png"))
        self.index()
        self.search = self.gallery.search("a thing", questioner="none").save()

    def step(self, kills=1):
        steps = {self.add: 6, self.edit: 2, self.swap: 2, self.move: 3, self.rename_folder: 1}
        steps |= {self.delete: 2, self.replug: 2, self.forget: 1, self.restore: 1, self.mark: 1}
        steps |= {self.index: 3, self.kill: kills}
        self.random.choices([*steps], [*steps.values()])[0]()

    def add(self):
        if len(self.disk) < MOST_FILES:
            self._write(self._free_place())

    def edit(self):
        """An edit keeps the file's modification time, and often its size."""
        for place in self._pick(self.disk):
            before = self._path(place).stat()
            self._write(place)
            os.utime(self._path(place), ns=(before.st_atime_ns, before.st_mtime_ns))

    def swap(self):
        for a, b in zip(self._pick(self.disk), self._pick(self.disk), strict=True):
            if a != b:
                spare = self._path(a).rename(self.folder / "spare")
                self._path(b).rename(self._path(a))
                spare.rename(self._path(b))
                self.disk[a], self.disk[b] = self.disk[b], self.disk[a]

    def move(self):
        for old in self._pick(self.disk):
            self._path(new := self._free_place()).parent.mkdir(parents=True, exist_ok=True)
            self._path(old).rename(self._path(new))
            self.disk[new] = self.disk.pop(old)

    def rename_folder(self):
        for drive, path in self._pick(self.disk):
            old, new = path.partition("/")[0], f"renamed {self._number()}"
            self._path((drive, old)).rename(self._path((drive, new)))
            for place in [p for p in self.disk if p[0] == drive and p[1].startswith(f"{old}/")]:
                self.disk[drive, new + place[1].removeprefix(old)] = self.disk.pop(place)

    def delete(self):
        for place in self._pick(self.disk):
            self._path(place).unlink()
            del self.disk[place]

    def replug(self):
        self._finish()
        drive = self.random.choice([*CARDS, *CARDS, SHARE])
        point = self.folder / (
            "net" if drive == SHARE else self.random.choice(["slot 1", "slot 2"])
        )
        if drive in self.drives.mounted:
            self.drives.unplug(drive)
        elif point not in self.drives.mounted.values():
            self.drives.plug(drive, point)

    def mark(self):
        self._finish()
        search = self.gallery.resume(self.search, questioner="none")
        for place in self._pick(self.held, anywhere=True):
            picture = self.held[place]
            self.marks[picture] = self.random.choice(["like", "reject"])
            getattr(search, self.marks[picture])(self.ids[picture])
        search.save()

    def forget(self, killed=False):
        self._finish()
        for place in self._pick(self.held, anywhere=True):
            path = self._indexed_path(place)
            erased = {p: self.held.pop(p) for p in [*self.held] if self._indexed_path(p) == path}
            if killed:
                self._kill("forget", path)
            self._timed("forget", path)
            self.out |= (whole := set(erased.values()) - set(self.held.values()))
            self.out_copies |= set(erased.items())
            left = traces(self.folder / "index")
            assert os.fsencode(path) not in left
            for picture in whole:
                assert vector_of(picture).tobytes()[:32] not in left
                assert not [*self.folder.glob(f"index/thumbnails/*/{self.ids[picture]}*")]
            self._check()

    def restore(self):
        for place in self._pick({p: n for p, n in self.disk.items() if n in self.out}):
            self.gallery.add(self._path(place))
            self.out.discard(self.disk[place])
            self.out_copies.discard((place, self.disk[place]))
            self.index()

    def index(self):
        self._timed("add", self._present_roots(), restore=False)
        present, self.unfinished = self._present(), False
        self.held = {place: n for place, n in self.held.items() if place[0] not in present} | {
            place: picture
            for place, picture in self.disk.items()
            if place[0] in present
            and not (picture in self.out or (place, picture) in self.out_copies)
        }
        self.roots |= {drive: self._root(drive) for drive in present}
        self._check()

    def kill(self):
        """Kill an indexing or a forgetting at any moment. No picture that stays is ever lost."""
        if self.random.random() < 0.3:
            return self.forget(killed=True)
        self._kill("add", self._present_roots(), restore=False)
        self.unfinished = True
        staying = {n for p, n in self.held.items() if self.disk.get(p) == n}
        assert {self.ids[n] for n in staying} <= {i.id.partition("-")[0] for i, _ in self._items()}

    def _check(self):
        found = [(item.path, self._picture(vector)) for item, vector in self._items()]
        assert sorted(found) == sorted((self._indexed_path(p), n) for p, n in self.held.items())
        for item, vector in self._items():
            content = item.id.partition("-")[0]
            assert self.ids.setdefault(self._picture(vector), content) == content
            assert self.gallery.item(item.id) == item and self.gallery.media.thumbnail(item)
        if self.marks:
            search = self.gallery.resume(self.search, questioner="none")
            for kind, items in (("like", search.liked), ("reject", search.rejected)):
                marked = {n for n in self.held.values() if self.marks.get(n) == kind}
                assert {item.id for item in items} == {self.ids[n] for n in marked}

    def _items(self):
        catalog = self.gallery.catalog
        return [*zip(catalog.at([*range(len(catalog))]), catalog.embeddings.vectors, strict=True)]

    def _picture(self, vector):
        pictures = {*self.held.values(), *self.disk.values()}
        return next((n for n in pictures if self._vectors[n] == vector.tobytes()), None)

    def _kill(self, method, *arguments, **options):
        ready = _PROCESSES.Event()
        given = self.folder / "index", self.drives, method, arguments, options, ready
        (process := _PROCESSES.Process(target=_doomed, args=given)).start()
        assert ready.wait(120)
        process.join(self.random.random() * 1.5 * self.took[method])
        process.kill()
        process.join()
        assert process.exitcode <= 0
        self.kills += process.exitcode < 0

    def _timed(self, method, *arguments, **options):
        start = time.monotonic()
        getattr(self.gallery, method)(*arguments, **options)
        self.took[method] += 0.2 * (time.monotonic() - start - self.took[method])

    def _finish(self):
        if self.unfinished:
            self.index()

    def _number(self):
        self.last += 1
        return self.last

    def _write(self, place):
        self.disk[place] = number = self._number()
        self._vectors[number] = vector_of(number).tobytes()
        paint(self._path(place), number)

    def _pick(self, places, anywhere=False):
        present = self._present()
        some = sorted(p for p in places if "/" in p[1] and (anywhere or p[0] in present))
        return self.random.sample(some, min(len(some), 1))

    def _free_place(self):
        """Names recur, also between drives."""
        drive = self.random.choice(self._present())
        place = drive, f"{self.random.choice(FOLDERS)}/{self.random.choice(NAMES)}"
        return (drive, f"a/new {self._number()}.png") if place in self.disk else place

    def _present(self):
        return [HOME, *sorted(self.drives.mounted)]

    def _present_roots(self):
        return [*map(self._root, self._present())]

    def _root(self, drive):
        return self.folder / HOME if drive == HOME else self.drives.mounted[drive]

    def _path(self, place):
        return self._root(place[0]) / place[1]

    def _indexed_path(self, place):
        return str(self.roots[place[0]] / place[1])
