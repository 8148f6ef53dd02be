from unittest.mock import MagicMock

from doubles import WordEncoder

from ravel.index.ingest import ray_cluster


def test_a_cluster_that_has_yet_to_scale_up_is_asked_for_one_worker(monkeypatch, capsys):
    ray = MagicMock(**{"cluster_resources.return_value": {"memory": 1e9}})
    monkeypatch.setattr(ray_cluster, "connect", lambda: ray)
    list(ray_cluster.encode_on_cluster({"/a.jpg": "0"}, WordEncoder()))
    ray.data.ActorPoolStrategy.assert_called_once_with(size=1)
    assert "waiting for a worker" in capsys.readouterr().err
