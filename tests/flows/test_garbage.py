import subprocess
import sys
from importlib.util import find_spec

import pytest


@pytest.mark.skipif(not find_spec("triton"), reason="PyTorch brings Triton on Linux only")
def test_a_command_that_has_imported_triton_ends_without_a_list_of_leaks():
    code = "from flows.garbage import collect_garbage_seldom; collect_garbage_seldom(); import triton"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stderr == b""
