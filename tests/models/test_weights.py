import huggingface_hub
import pytest

from ravel import RavelError
from ravel.models.weights import locate


@pytest.fixture
def downloads(tmp_path, monkeypatch, tiny):
    """The names asked of a stand-in hub, from an empty working folder with nothing cached."""
    asked = []

    def download(name, **_):
        asked.append(name)
        return tiny("siglip")

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(huggingface_hub, "snapshot_download", download)
    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *_: None)
    return asked


@pytest.mark.parametrize("name", ["trained/grpo", "trained/grpo/", "./absent/grpo"])
def test_a_mistyped_folder_is_not_looked_up_on_the_hub(downloads, tmp_path, name):
    (tmp_path / "trained").mkdir()
    with pytest.raises(RavelError, match="there is no model folder"):
        locate(name)
    assert not downloads


@pytest.mark.parametrize("name", ["someone/model", "google/model"])
def test_a_hub_name_is_downloaded_even_beside_photos_from_google(downloads, tmp_path, tiny, name):
    (tmp_path / "google").mkdir()
    assert locate(name) == tiny("siglip")
    assert downloads == [name]
