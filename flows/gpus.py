"""Which of this machine's GPUs the model can run on. Ray also counts Apple's, and cards that torch has no code for."""

import json
import os
import platform
import subprocess
import sys

from flows.progress import say

_ASK_TORCH = "import json; from model_core.device import gpu_faults; print(json.dumps(gpu_faults()))"
_ANSWER_S = 120


def keep_usable_gpus() -> int | None:
    """Hide the others from Ray, which must not have started, and give the count. None leaves the counting to Ray."""
    if platform.system() == "Darwin" or not _counted_by_ray():
        return 0
    if (faults := _faults()) is None:
        return None
    usable = [index for index, fault in enumerate(faults) if not fault]
    for fault in dict.fromkeys(filter(None, faults)):
        say(fault)
    if not faults:
        say("PyTorch does not see this machine's GPU. Check its driver, and that PyTorch is a build for it.")
    if not usable:
        say("The model runs on the processor.")
    elif len(usable) < len(faults):
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        names = visible.split(",") if visible else [str(index) for index in range(len(faults))]
        os.environ["CUDA_VISIBLE_DEVICES"] = ",".join(names[index] for index in usable)
    return len(usable)


def _counted_by_ray() -> int:
    from ray._private.accelerators import get_accelerator_manager_for_resource

    manager = get_accelerator_manager_for_resource("GPU")
    if not manager or manager.get_current_process_visible_accelerator_ids() == []:  # The user has hidden them all.
        return 0
    return int(manager.get_current_node_num_accelerators())


def _faults() -> list[str | None] | None:
    """Asked of another process, since a driver never imports torch. None if that fails."""
    try:
        answer = subprocess.run([sys.executable, "-P", "-c", _ASK_TORCH], capture_output=True, timeout=_ANSWER_S)
        return list(json.loads(answer.stdout.splitlines()[-1]))
    except subprocess.TimeoutExpired, IndexError, ValueError:
        return None
