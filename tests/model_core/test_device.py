import pytest
import torch

from model_core.device import gpu_faults, has_bf16, pick_device


@pytest.mark.parametrize(
    ("cards", "builds", "picked"),
    [
        ([(8, 9)], "sm_75 sm_86 sm_120", "cuda"),
        ([(6, 1)], "sm_75 sm_86 sm_120 compute_120", "cpu"),
        ([(7, 0)], "sm_75", "cpu"),
        ([(12, 0)], "sm_75 sm_90a", "cpu"),
        ([(13, 0)], "sm_120 compute_120", "cuda"),
        ([(6, 1), (9, 0)], "sm_75 sm_90", "cuda:1"),
        ([(9, 4)], "gfx942", "cuda"),
    ],
)
def test_only_a_card_that_torch_has_code_for_is_picked(monkeypatch, cards, builds, picked):
    answers = {"is_available": lambda: True, "device_count": cards.__len__, "get_arch_list": builds.split}
    for name, answer in (answers | {"get_device_capability": cards.__getitem__, "set_device": int}).items():
        monkeypatch.setattr(torch.cuda, name, answer)
    assert str(pick_device()) == picked
    if picked == "cpu":
        assert "compute capability {}.{}".format(*cards[0]) in gpu_faults()[0]


@pytest.mark.parametrize(("capabilities", "native"), [({"avx512_bf16": True}, True), ({"neon": True}, False)])
def test_bf16_is_used_only_where_the_processor_has_it(monkeypatch, capabilities, native):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: capabilities)
    assert has_bf16(torch.device("cpu")) == native
