import pytest
import torch

from shared_ops import UserError
from shared_ops.workflow.engines.devices import choose_device


@pytest.fixture
def gpu(monkeypatch):
    def install(capability, builds):
        monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
        monkeypatch.setattr(torch.cuda, "get_device_capability", lambda *_: capability)
        monkeypatch.setattr(torch.cuda, "get_arch_list", builds.split)

    return install


@pytest.mark.parametrize(
    ("capability", "builds"),
    [((8, 9), "sm_75 sm_86 sm_90"), ((12, 0), "sm_90 compute_90"), ((10, 0), "sm_100a")],
)
def test_a_gpu_with_kernels_is_chosen(gpu, capability, builds):
    gpu(capability, builds)
    assert choose_device("auto") == torch.device("cuda", 0)


@pytest.mark.parametrize(
    ("capability", "builds"), [((7, 0), "sm_75 sm_120 compute_120"), ((12, 0), "sm_75 sm_90")]
)
def test_a_gpu_without_kernels_is_diagnosed_and_not_chosen(gpu, capability, builds, caplog):
    gpu(capability, builds)
    assert choose_device("auto").type == "cpu" and "has no kernels" in caplog.text
    with pytest.raises(UserError, match=r"no kernels.*Install a build"):
        choose_device("cuda")
