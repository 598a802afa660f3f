import os

import pytest

from flows import gpus
from flows.seats import gpu_seats


@pytest.fixture(autouse=True)
def three_cards(monkeypatch):
    monkeypatch.setattr(gpus, "_counted_by_ray", lambda: 3)
    monkeypatch.setattr(gpus.platform, "system", lambda: "Linux")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,5,7")


@pytest.mark.parametrize(
    ("faults", "count", "visible", "said"),
    [
        ([None, None, None], 3, "4,5,7", ""),
        ([None, "Too old.", None], 2, "4,7", "Too old.\n"),
        (["Too old."] * 3, 0, "4,5,7", "Too old.\nThe model runs on the processor.\n"),
        ("no list", None, "4,5,7", ""),
    ],
)
def test_ray_gets_only_the_gpus_that_torch_can_use(monkeypatch, capsys, faults, count, visible, said):
    answer = f"json.dumps({faults})" if isinstance(faults, list) else repr(faults)
    monkeypatch.setattr(gpus, "_ASK_TORCH", f"import json; print({answer})")
    assert gpus.keep_usable_gpus() == count
    assert (os.environ["CUDA_VISIBLE_DEVICES"], capsys.readouterr().err) == (visible, said)


def test_a_gpu_that_torch_does_not_see_is_not_waited_for(monkeypatch, capsys):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert gpus.keep_usable_gpus() == 0 and "does not see" in capsys.readouterr().err


def test_apples_gpu_gets_no_model_actor(monkeypatch):
    monkeypatch.setattr(gpus.platform, "system", lambda: "Darwin")
    assert gpus.keep_usable_gpus() == 0
    nodes = {kind: {"CPU": 8, "GPU": 1, f"accelerator_type:{kind}": 1} for kind in ("M2", "M3-Pro", "H100")}
    assert [seat.node for seat in gpu_seats(nodes, None)] == ["H100"]
