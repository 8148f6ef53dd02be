import pytest
import torch

from ravel import RavelError
from ravel.models import devices
from ravel.models.devices import find_device


@pytest.fixture
def gpu(monkeypatch):
    """A visible GPU, on which a kernel raises whatever error is put in the list."""
    errors = []

    def ones(size, device):
        if errors:
            raise errors[0]
        return torch.zeros(size)

    monkeypatch.delenv("RAVEL_DEVICE", raising=False)
    monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda **_: torch.device("cuda"))
    monkeypatch.setattr(torch.accelerator, "device_count", lambda: 1)
    monkeypatch.setattr(torch, "ones", ones)
    devices._failure.cache_clear(), devices._or_cpu.cache_clear()
    yield errors
    devices._failure.cache_clear(), devices._or_cpu.cache_clear()


def test_a_gpu_without_kernels_gives_way_to_the_cpu_unless_it_is_named(gpu, capsys):
    gpu.append(RuntimeError("CUDA error: no kernel image is available\nCompile with ..."))
    assert find_device() == find_device() == torch.device("cpu")
    assert capsys.readouterr().err.count("no kernel image") == 1
    with pytest.raises(RavelError, match="cannot use cuda: CUDA error: no kernel"):
        find_device("cuda")


def test_the_environment_chooses_where_the_caller_does_not(gpu, monkeypatch):
    assert find_device().type == "cuda"
    monkeypatch.setenv("RAVEL_DEVICE", "CPU")
    assert (find_device().type, find_device("cuda:0").type) == ("cpu", "cuda")
    monkeypatch.setenv("RAVEL_DEVICE", "cuda:3")
    with pytest.raises(RavelError, match="no device 'cuda:3'"):
        find_device()
