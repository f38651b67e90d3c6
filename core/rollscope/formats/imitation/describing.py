"""What imitation's policy files say about themselves, for planning a rollout. Imports no torch."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
from gymnasium import spaces

from rollscope.envs.fitting import view_of
from rollscope.envs.resolve import current_env
from rollscope.envs.spaces import Space, describe_space
from rollscope.errors import FormatError, MismatchError
from rollscope.formats.checkpoints.bare_networks import bare_agent, check_connected
from rollscope.formats.checkpoints.env_choice import EnvChoice
from rollscope.formats.checkpoints.saved_agent import SavedAgent
from rollscope.formats.imitation import atari_irl
from rollscope.formats.imitation.policy_files import PolicyRecord, read_policy_record
from rollscope.formats.imitation.recognition import IRL_CLONER, IRL_EXPERT, IRL_SNAPSHOT, OWN
from rollscope.formats.plan import Fact
from rollscope.formats.torch_files import tensor_shapes
from rollscope.policies.layers import Shapes
from rollscope.rollout_options import Overrides

_UNTRAINED_LAYER = (
    "Actions are drawn from the clone's trained logits. atari-irl itself passes them through one more "
    "layer, which it never trains, so its own scores differ."
)


def choose_recorded_env(path: Path, agent: SavedAgent, overrides: Overrides) -> EnvChoice:
    """Our files record their env and its wrappers, so nothing has to be guessed."""
    recorded = read_policy_record(path).env
    env_id = (overrides.env or recorded.id).strip()
    is_own = env_id == recorded.id
    base, notes = current_env(env_id, {**(recorded.kwargs if is_own else {}), **overrides.env_kwargs})
    spec = replace(base, wrappers=recorded.wrappers)
    observations, actions = view_of(spec)[:2]
    if not (_reads(agent, observations) and _acts(agent, actions)):
        wanted = agent.describe_spaces()
        raise MismatchError(
            f"{path} does not fit {spec.id}. The policy observes {wanted[0]} and acts in {wanted[1]}; the "
            f"env gives {describe_space(observations)} and takes {describe_space(actions)}. "
            f"Choose {recorded.id}."
        )
    if base.id != recorded.id:
        notes = (f"It was trained on {recorded.id}, not on {base.id}.", *notes)
    return EnvChoice(spec=spec, source=path.name if is_own else "your choice", guessed=False, notes=notes)


def _reads(agent: SavedAgent, given: Space) -> bool:
    wanted = agent.observation_space
    if not isinstance(wanted, spaces.Dict):
        return agent.fits(given, agent.action_spaces[0])
    has_parts = isinstance(given, spaces.Dict) and {"image", "mission"} <= set(given.spaces)
    return has_parts and isinstance(given, spaces.Dict) and given["image"].shape == wanted["image"].shape


def _acts(agent: SavedAgent, given: Space) -> bool:
    own = agent.action_spaces[0]
    return type(given) is type(own) and spaces.flatdim(given) == spaces.flatdim(own)


def _describe_own(path: Path, _: Overrides) -> SavedAgent:
    record, shapes = read_policy_record(path), tensor_shapes(path)
    try:
        if record.network is None:
            agent = _mission_agent(path, shapes)
        else:
            check_connected(record.network, shapes)
            agent = bare_agent(OWN, {"weights": path}, record.network, shapes, guessed=False)
    except (KeyError, IndexError, TypeError, ValueError) as error:
        raise FormatError(
            f"{path} is a damaged policy file ({error}). Copy it again, or train it again."
        ) from error
    unfinished = () if record.finished else (f"Its training was stopped after {record.step:,} steps.",)
    facts = (*agent.facts, *_training_facts(record, path))
    return replace(agent, options={}, normalised=False, facts=facts, notes=(*record.notes, *unfinished))


def _mission_agent(path: Path, shapes: Shapes) -> SavedAgent:
    side = round((shapes["scene.weight"][1] / shapes["matches.bias"][0] - 1) ** 0.5)
    layers = "each cell matched against the mission (FiLM) → GRU memory → a softmax over discrete actions"
    return SavedAgent(
        kind=OWN,
        files={"weights": path},
        observation_space=spaces.Dict(
            image=spaces.Box(0, 255, (side, side, 3), np.uint8), mission=spaces.Text(1000)
        ),
        action_spaces=(spaces.Discrete(shapes["head.2.bias"][0]),),
        facts=(Fact(section="Network", name="Actor", value=layers, source=path.name),),
    )


def _training_facts(record: PolicyRecord, path: Path) -> list[Fact]:
    teacher = record.teacher
    lines = {"demonstrations": f"{teacher.episodes} of {', '.join(teacher.sources)}", **record.options}
    return [
        Fact(section="Hyperparameters", name=name, value=str(value)[:300], source=path.name)
        for name, value in lines.items()
    ]


def _describe_actor_critic(path: Path, _: Overrides) -> SavedAgent:
    network, weights = atari_irl.read_actor_critic(path)
    shapes = {name: array.shape for name, array in weights.items()}
    files, wrapper = {"weights": path}, path.with_name(atari_irl.ENV_FILE)
    notes: tuple[str, ...] = ()
    if not network.sees_images(shapes) and wrapper.is_file() and (moments := atari_irl.read_moments(wrapper)):
        if moments.mean.shape != shapes["0/w"][1:] or moments.deviation.shape != moments.mean.shape:
            raise MismatchError(
                f"The statistics in {wrapper} do not fit {path}. Put the expert's own beside it."
            )
        files["wrapper"], notes = wrapper, (f"Observations were normalised with {wrapper.name}.",)
    agent = bare_agent(IRL_EXPERT, files, network, shapes, guessed=False)
    return replace(agent, options={}, normalised=False, atari_pipeline="baselines", notes=notes)


def _describe_cloner(path: Path, _: Overrides) -> SavedAgent:
    actions = atari_irl.read_cloner(path)[-1].size
    layers = f"three convolutions, each with an affine for every element → {actions}"
    return SavedAgent(
        kind=IRL_CLONER,
        files={"weights": path},
        observation_space=spaces.Box(-np.inf, np.inf, (4, 84, 84)),
        action_spaces=(spaces.Discrete(actions),),
        sizes_only=True,
        normalised=False,
        atari_pipeline="baselines",
        facts=(Fact(section="Network", name="Actor", value=layers, source=path.name),),
        notes=(_UNTRAINED_LAYER,),
    )


DESCRIBERS: Mapping[str, Callable[[Path, Overrides], SavedAgent]] = {
    OWN: _describe_own,
    IRL_EXPERT: _describe_actor_critic,
    IRL_SNAPSHOT: _describe_actor_critic,
    IRL_CLONER: _describe_cloner,
}
