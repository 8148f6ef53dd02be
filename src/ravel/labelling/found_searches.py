"""`ravel dataset searches`: writing the searches that ended in a find as a data set."""

from pathlib import Path

from ravel.datasets.records import annotation, prepare_folder, write_annotations
from ravel.dialogue import derive_seed
from ravel.errors import RavelError
from ravel.files import replacing
from ravel.index.catalog import Item
from ravel.index.storage import make_private
from ravel.labelling.describe import TEST_SHARE
from ravel.progress import progress
from ravel.search import Gallery, Search

RIVALS = 50  # of each search's other results, which make up the gallery

_Told = tuple[str, str, list[tuple[str, str]]]  # a description, a memory, and the pairs


def write_found_searches(gallery: Gallery, out: Path) -> int:
    """Write each found item with its dialogue, among its rivals. Returns the number of searches."""
    ids = sorted(record.id for record, _ in gallery.saved.newest_first() if record.found)
    finds, pictures = list[tuple[str, _Told]](), dict[str, Item]()
    with progress("Reading searches", len(ids)) as advance:
        for search in map(gallery.resume, ids):
            if (match := search.match) and search.record.example is None:
                finds.append((_name(match), _told(search)))
                pictures |= {
                    _name(item): item for item in (*search.results(RIVALS, fold=True), match)
                }
            advance(1)
    if not finds:
        raise RavelError("no search in words has ended in a find that is still in the index")
    prepare_folder(out, "searches")
    make_private(out)
    for name, item in pictures.items():
        with replacing(out / name) as file:
            file.write(gallery.media.thumbnail(item))
    numbers = {name: number for number, name in enumerate(sorted(pictures))}
    rivals = sorted(pictures.keys() - {name for name, _ in finds})
    records = [annotation(_split(name), numbers[name], name, *told) for name, told in finds]
    write_annotations(out, records + [annotation(_split(n), numbers[n], n) for n in rivals])
    for stale in {*out.glob("imgs/*")} - {out / name for name in pictures}:
        stale.unlink()
    return len(finds)


def _told(search: Search) -> _Told:
    """Gather a search's words. The memory is what was understood, and so has the corrections."""
    dialogue = search.dialogue
    memory = " ".join(f"{fact[0].upper()}{fact[1:]}." for fact in search.understood)
    pairs = [
        (turn.question, turn.answer) for turn in dialogue.turns if turn.question and turn.answer
    ]
    return dialogue.description, memory or dialogue.description, pairs


def _name(item: Item) -> str:
    return f"imgs/{item.id.partition('-')[0]}.jpg"


def _split(name: str) -> str:
    return "test" if derive_seed(name) % 100 < 100 * TEST_SHARE else "train"
