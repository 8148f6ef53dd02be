import pytest
from doubles import WordEncoder, paint

from ravel import Gallery, RavelError
from ravel.datasets.readers import load_dataset
from ravel.labelling.found_searches import write_found_searches


def test_finds_become_a_data_set_that_follows_a_forget_and_is_never_indexed(tmp_path):
    photos, gallery = tmp_path / "photos", Gallery(tmp_path / "index", WordEncoder())
    gallery.add([paint(photos / f"{n}.png", 20 * n) for n in range(8)])
    gallery.search("a woman").save()
    with pytest.raises(RavelError, match="no search"):
        write_found_searches(gallery, out := photos / "set")
    search = gallery.search("a man in a red top")
    search.answer("blue shorts, no hat")
    search.found(match := search.results()[2])
    search.save()

    assert write_found_searches(gallery, out) == 1
    records = load_dataset(out).records
    (told,) = (record for record in records if record.descriptions)
    assert told.image.read_bytes() == gallery.media.thumbnail(match) and len(records) == 8
    assert "Blue shorts. No hat." in told.memories[0] and told.pairs[0][1] == "blue shorts, no hat"

    gallery.forget(search.results()[0].path)
    write_found_searches(gallery, out)
    assert len([*out.glob("imgs/*")]) == gallery.add(photos).items == 7
