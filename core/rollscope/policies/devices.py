"""Where convolutional networks run: on CUDA where there is one, unless `ROLLSCOPE_DEVICE` says otherwise."""

import ctypes
import importlib.util
import os
import re
import sys
from functools import cache
from pathlib import Path
from typing import Literal

from rollscope.errors import UsageError

Device = Literal["cpu", "cuda"]
SETTING = "ROLLSCOPE_DEVICE"
CUDA_ROWS = 16
"""A CNN's batch size there, where padding costs next to nothing."""


def chosen_device() -> Device:
    """Imports no torch, since the server and the planner ask too."""
    match os.environ.get(SETTING) or "auto":
        case "cpu":
            return "cpu"
        case "cuda":
            return "cuda"
        case "auto":
            return "cuda" if _has_cuda() else "cpu"
        case other:
            raise UsageError(f"{SETTING} is '{other}'. Set it to auto, cpu or cuda.")


def prepare_cuda() -> None:
    """Call this in the process that will compute. It makes CUDA repeatable, and as precise as the CPU."""
    import torch

    if not torch.cuda.is_available():
        raise UsageError(
            f"This was planned for CUDA, which torch cannot use here. Set {SETTING}=cpu and launch it again."
        )
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    torch.backends.cudnn.deterministic = True
    torch.backends.cudnn.benchmark = False
    torch.backends.cudnn.allow_tf32 = False
    torch.backends.cuda.matmul.allow_tf32 = False


@cache
def _has_cuda() -> bool:
    built_for = _torch_cuda_major()
    return built_for is not None and built_for <= _driver_cuda_major()


def _torch_cuda_major() -> int | None:
    torch = importlib.util.find_spec("torch")
    if torch is None or torch.origin is None:
        return None
    try:
        text = Path(torch.origin).with_name("version.py").read_text(encoding="utf-8")
    except OSError:
        return None
    found = re.search(r"^cuda\b.*= *['\"](\d+)\.", text, re.MULTILINE)
    return int(found[1]) if found else None


def _driver_cuda_major() -> int:
    """0 without a driver or a visible device."""
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return 0
    count, version = ctypes.c_int(), ctypes.c_int()
    failed = (
        driver.cuInit(0)
        or driver.cuDeviceGetCount(ctypes.byref(count))
        or driver.cuDriverGetVersion(ctypes.byref(version))
    )
    return 0 if failed or not count.value else version.value // 1000
