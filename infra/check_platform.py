"""Stop before anything is downloaded if PyTorch or Ray has no wheel for this machine. Any Python 3 can run this."""

import platform
import sys


def _numbers(version: str) -> tuple:
    return tuple(int(part) for part in version.split(".") if part.isdigit())


def lack(python: tuple, system: str, machine: str, macos: str, libc: tuple) -> str:
    """What this machine lacks and how to get it, or nothing."""
    if python[:2] != (3, 14) or python[:3] == (3, 14, 1):  # Ray has no wheel for 3.15; torchvision rules out 3.14.1.
        return "Python 3.14, except 3.14.1. Name it: make demo PYTHON=python3.14"
    if system == "Darwin":
        if machine != "arm64":
            return "a Mac with Apple Silicon, and a Python built for it. On an Intel Mac, use the image in infra/."
        return "macOS 14 or newer. Update it, or use the image in infra/." if _numbers(macos) < (14,) else ""
    if system != "Linux" or machine not in ("x86_64", "aarch64"):
        return "Linux on x86-64 or ARM64, or macOS. On Windows, use WSL."
    if libc[0] != "glibc" or _numbers(libc[1]) < (2, 28):
        return "a Linux with glibc 2.28 or newer. Use the image in infra/."
    return ""


if __name__ == "__main__":
    lacking = lack(sys.version_info, platform.system(), platform.machine(), platform.mac_ver()[0], platform.libc_ver())
    sys.exit("Mapstrata needs " + lacking if lacking else 0)
