"""What works on this machine, and the fix for what does not."""

import importlib
import importlib.util
import os
import platform
import shutil
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Literal

from rollscope.errors import MissingExtraError, RollscopeError, describe_error, missing_extra
from rollscope.files import workspace_root
from rollscope.library.results import Finding
from rollscope.workspace.home import open_workspace

_EXTRAS = {
    "atari": ("Atari", ("ale_py", "cv2")),
    "box2d": ("LunarLander and BipedalWalker", ("Box2D",)),
    "mujoco": ("MuJoCo", ("mujoco",)),
    "minigrid": ("MiniGrid", ("minigrid",)),
    "babyai": ("BabyAI demonstrations", ("minigrid", "blosc")),
    "lmdb": ("LMDB stores", ("lmdb",)),
    "minari": ("Minari datasets", ("minari", "h5py")),
    "onnx": ("ONNX files", ("onnxruntime",)),
    "keras": ("Keras files", ("h5py",)),
    "hub": ("hf: checkpoints", ("huggingface_hub",)),
    "cluster": ("--cluster", ("distributed",)),
    "report": ("PowerPoint and PDF reports", ("pptx", "kaleido")),
}
_LITTLE_SPACE = 1e9
_REINSTALL = "Install Rollscope again in a new environment, as with `make install`."


def probes() -> list[tuple[Literal["core", "extras", "rendering"], str, Callable[[], str], str]]:
    """Each with its area, its name, the function that tries it, and the fix for when that fails."""
    return [
        ("core", "Rollscope", _versions, _REINSTALL),
        ("core", "torch", _torch, _REINSTALL),
        *(
            ("extras", extra, partial(_extra, extra), f'Run: pip install --force-reinstall ".[{extra}]"')
            for extra in _EXTRAS
        ),
        ("rendering", "films", _film, "Run: pip install --force-reinstall imageio-ffmpeg pygame-ce"),
        ("rendering", "MuJoCo films", _mujoco_film, "Set MUJOCO_GL to egl or osmesa."),
        ("rendering", "browser", _browser, "Install Chromium or Chrome."),
    ]


def _versions() -> str:
    names = ("rollscope", "gymnasium", "stable-baselines3", "streamlit")
    return ", ".join([*(f"{name} {version(name)}" for name in names), f"Python {platform.python_version()}"])


def _torch() -> str:
    import torch

    if not torch.cuda.is_available():
        return f"{torch.__version__}, on the CPU: no CUDA device is visible."
    torch.ones(1, device="cuda").cpu()
    return f"{torch.__version__}, with {torch.cuda.get_device_name()}."


def _extra(extra: str) -> str:
    purpose, modules = _EXTRAS[extra]
    if not all(map(importlib.util.find_spec, modules)):
        raise MissingExtraError(f'For {purpose}. In the Rollscope folder, run: pip install ".[{extra}]"')
    for module in modules:
        importlib.import_module(module)
    return f"For {purpose}."


def _film() -> str:
    import numpy as np

    from rollscope.envs.factory import make_base_env
    from rollscope.media.video import read_frames, write_video
    from rollscope.specs import EnvSpec

    with (
        make_base_env(EnvSpec(id="CartPole-v1"), render=True) as env,
        tempfile.TemporaryDirectory() as folder,
    ):
        env.reset(seed=0)
        write_video([np.asarray(env.render())] * 2, path := Path(folder) / "film.mp4", fps=10)
        if (frames := sum(1 for _ in read_frames(path))) != 2:
            raise RollscopeError(f"A film of 2 frames came back with {frames}.")
    return "A CartPole film was drawn, encoded and read back."


def _mujoco_film() -> str:
    from rollscope.envs.packages import select_gl_backend

    if importlib.util.find_spec("mujoco") is None:
        raise missing_extra("Filming MuJoCo", "mujoco")
    select_gl_backend()
    backend = os.environ.get("MUJOCO_GL", "the window system")
    return f"Drawn with {backend}{', in software, which is slow' if backend == 'osmesa' else ''}."


def _browser() -> str:
    from rollscope.media.browser import find_browser

    return f"{find_browser()} draws the charts of PowerPoint and PDF reports."


def workspace_findings() -> Iterator[Finding]:
    root, move = workspace_root(), "set ROLLSCOPE_HOME to another folder."
    try:
        open_workspace()
        with tempfile.TemporaryFile(dir=root) as file:
            file.write(b"probe")
    except (RollscopeError, OSError) as error:
        fix = f"Check the permissions of {root}, or {move}"
        yield Finding(area="workspace", name="folder", state="broken", detail=describe_error(error), fix=fix)
        return
    yield Finding(area="workspace", name="folder", state="ok", detail=f"{root} opens and can be written.")
    free = shutil.disk_usage(root).free
    yield Finding(
        area="workspace",
        name="disk",
        state="ok" if free >= _LITTLE_SPACE else "broken",
        detail=f"{free / 1e9:,.1f} GB are free.",
        fix=None if free >= _LITTLE_SPACE else f"Delete results with `rollscope workspace`, or {move}",
    )
