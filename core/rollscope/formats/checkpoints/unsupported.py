"""Says what a file is, where it is likely to be an agent and no format reads it."""

import re

from rollscope.formats.checkpoints.interface import FoundFile

_AS_FUNCTION = "Load it in Python, and give roll_out a function from an observation to an action"
# (the end of its name, its first bytes, what it is, the fix)
_KINDS = (
    (r"\.(zip|pth?|tar|safetensors|\w*_model|onnx|ckpt|pkl|bin|h5|keras|d3)", rb"^version https://git-lfs",
     "a Git LFS pointer, not the file itself", "Run `git lfs pull`"),
    (r"\.pkl", rb"^\x80.*stable_baselines\.[\w.]*policies", "an agent of an early Stable-Baselines 2",
     "Load it there, and save it as a zip"),
    (r"\.(pkl|pickle)", rb"^\x80(?=.*(kernel|params)).*(jax\._src|jaxlib|flax\.)",
     "a pickle of JAX parameters", _AS_FUNCTION),
    (r"\.(pkl|pickle)", rb"^\x80.{0,120}?(?i:agent|policy|dqn|ddpg|td3|ppo)\w*(\x94\x93\x94|\nq\x00)\)\x81",
     "a whole pickled agent, which only its own code can run",
     "Save its network's state_dict() or its Q-table alone, or give roll_out a function that calls it"),
    (r"\.(msgpack|flax|cleanrl_model)", rb"^[\x81-\x9f].*\xa6(params|kernel)", "a file of Flax parameters",
     _AS_FUNCTION),
    (r"\.eqx", rb"", "an Equinox model", _AS_FUNCTION),
    (r"\.tflite", rb"", "a TensorFlow Lite model", _AS_FUNCTION),
    (r"(saved_model|frozen\w*)\.pb", rb"", "a TensorFlow graph", _AS_FUNCTION),
    (r"\.(nn|sentis)", rb"", "a Unity model", "Use the .onnx file that ML-Agents saved with it"),
    (r"\.pdparams", rb"", "a PaddlePaddle model", _AS_FUNCTION),
)  # fmt: skip


def unsupported_problem(file: FoundFile) -> str | None:
    for ending, opening, what, fix in _KINDS:
        if re.search(f"{ending}$", file.name) and re.search(opening, file.opening, re.DOTALL):
            return f"{file.path} cannot be read: it is {what}. {fix}."
    return None
