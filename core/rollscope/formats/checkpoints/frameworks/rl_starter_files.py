"""The `status.pt` of rl-starter-files, the usual agent for MiniGrid and BabyAI, with its `log.txt`."""

import math
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from rollscope.envs.spaces import Space
from rollscope.errors import FormatError
from rollscope.formats import limits
from rollscope.formats.checkpoints.frameworks import chains
from rollscope.formats.checkpoints.interface import CheckpointFormat, FoundFile, Listing
from rollscope.formats.checkpoints.runs import Run, logged_arguments, recorded_run
from rollscope.formats.checkpoints.saved_agent import SavedAgent
from rollscope.formats.torch_files import read_structure
from rollscope.policies.protocol import Policy
from rollscope.rollout_options import Overrides
from rollscope.specs import PolicySpec

_KIND = "rl-starter-files"
_OWN_NAMES = re.compile(
    r"(image_conv\.[035]|(actor|critic)\.[02]|word_embedding|(memory|text)_rnn)\.(weight|bias)\w*"
)
_CONVOLUTIONS = [(16, 3, 2, 2), (32, 16, 2, 2), (64, 32, 2, 2)]
_LOG_BYTES = 2**26


def _recognise(file: FoundFile) -> Listing | None:
    try:
        status = read_structure(file.path, with_numbers=False)
        if "image_conv.0.weight" not in status["model_state"]:
            return None
    except (FormatError, LookupError, TypeError):
        return None
    run, arguments = _read_log(file.path)
    listing = Listing(
        format=_KIND,
        algorithm=str(arguments.get("algo", "")).upper() or None,
        step=limits.whole_number(status.get("num_frames")),
        run=run,
    )
    try:
        _spaces(status, file.path)
    except FormatError as error:
        return listing._replace(problem=str(error))
    return listing


def _read_log(path: Path) -> tuple[Run, dict[str, Any]]:
    """Each start of training logs its arguments. A run may go on in another env, so the last count."""
    arguments = {}
    with suppress(FormatError):
        arguments = logged_arguments(limits.read_limited(path.with_name("log.txt"), _LOG_BYTES))
    return recorded_run(path.parent, "log.txt", arguments.get("env"), arguments.get("seed")), arguments


def _spaces(status: dict[str, Any], path: Path) -> tuple[Space, Space]:
    with chains.explained(path, _KIND):
        weights = status["model_state"]
        other = [name for name in weights if not _OWN_NAMES.fullmatch(name)]
        if other or [weights[f"image_conv.{place}.weight"].shape for place in (0, 3, 5)] != _CONVOLUTIONS:
            raise ValueError(f"its network was changed, as {next(iter(other), 'image_conv')} shows")
        mission = weights["text_rnn.weight_hh_l0"].shape[1] if "text_rnn.weight_hh_l0" in weights else 0
        if mission and not status.get("vocab"):
            raise ValueError("it reads missions, and its vocabulary was not saved")
        side = 2 * math.isqrt((weights["actor.0.weight"].shape[1] - mission) // 64) + 5
        image = spaces.Box(0, 255, (side, side, 3), np.uint8)
        seen = spaces.Dict(direction=spaces.Discrete(4), image=image, mission=spaces.Text(1000))
        return seen, spaces.Discrete(len(weights["actor.2.bias"]))


def _describe(path: Path, _: Overrides) -> SavedAgent:
    observations, actions = _spaces(read_structure(path, with_numbers=False), path)
    return SavedAgent(
        kind=_KIND,
        files={"weights": path},
        observation_space=observations,
        action_spaces=(actions,),
        run=_read_log(path)[0],
        normalised=False,
        samples=True,
    )


def _load(spec: PolicySpec, _observations: Space, _actions: Space) -> Policy:
    from rollscope.policies.minigrid_agent import MiniGridAgent

    status = read_structure(path := spec.files["weights"].verified_path())
    with chains.explained(path, _KIND):
        try:
            return MiniGridAgent(status["model_state"], status.get("vocab", {}))
        except RuntimeError as error:
            raise ValueError("the sizes of its layers were changed") from error


FORMAT = CheckpointFormat(recognise=_recognise, describe=_describe, load=_load)
