"""A team's spec names one model file for each seat, so a mixed team is a spec like any other."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from gymnasium import spaces

from rollscope.envs.spaces import describe_space
from rollscope.envs.teams.protocol import JointSpaces
from rollscope.errors import FormatError, MismatchError
from rollscope.formats.teams.layout import TEAM
from rollscope.formats.teams.model_files import SavedActor, TeamModel, read_team_model
from rollscope.policies.team import TeamPolicy
from rollscope.policies.team_actors import Actor, action_size
from rollscope.specs import FileRef, PolicySpec


class Seat(NamedTuple):
    path: Path
    agent: int
    """Which of that file's agents plays."""


def team_spec(seats: Sequence[Seat]) -> PolicySpec:
    agents = [seat.agent for seat in seats]
    return PolicySpec(
        kind=TEAM,
        files={f"seat{place}": FileRef.of(seat.path) for place, seat in enumerate(seats)},
        options={} if agents == list(range(len(seats))) else {"agents": agents},
    )


def load_team(spec: PolicySpec, joint: JointSpaces, task: str) -> TeamPolicy:
    files = [spec.files[f"seat{place}"] for place in range(len(spec.files))]
    models = {file.sha256: file for file in files}
    read = {content: read_team_model(file.verified_path()) for content, file in models.items()}
    agents = spec.options.get("agents", range(len(files)))
    actors = []
    for place, (file, agent) in enumerate(zip(files, agents, strict=True)):
        seat, model = Seat(Path(file.path), agent), read[file.sha256]
        check_seat(seat, model, place, joint, task)
        actors.append(_actor(seat, model.actors[agent], place, joint))
    is_whole = len(read) == 1 and "agents" not in spec.options
    return TeamPolicy(actors, joint, coach=read[files[0].sha256].coach if is_whole else None)


def check_seat(seat: Seat, model: TeamModel, place: int, joint: JointSpaces, task: str) -> None:
    """Refuse an agent that cannot take this place in a team."""
    count, wanted = len(model.actors), len(joint.action_spaces)
    if count != wanted:
        raise MismatchError(
            f"{seat.path} holds a team of {count}, but {task} has {wanted} agents here. Choose a model "
            f"trained with {wanted}, or set the task's number of agents (n_agents, or n_preds) to {count}."
        )
    if not 0 <= seat.agent < count:
        raise MismatchError(f"{seat.path} has no agent {seat.agent}. Choose from 0 to {count - 1}.")
    saved = model.actors[seat.agent]
    seen, actions = joint.observation_spaces[place], joint.action_spaces[place]
    reads = len(seen.shape) == 3 if saved.encoder else saved.input_size == math.prod(seen.shape)
    all_discrete = all(isinstance(space, spaces.Discrete) for space in joint.action_spaces)
    if not reads or saved.action_size != action_size(actions) or model.discrete != all_discrete:
        raise MismatchError(
            f"{seat.path} does not fit {task}. Its agent {seat.agent} reads "
            f"{'images' if saved.encoder else f'{saved.input_size} numbers'} and has {saved.action_size} "
            f"{'discrete' if model.discrete else 'continuous'} actions; seat {place} observes "
            f"{describe_space(seen)} and acts in {describe_space(actions)}. Give the task and the options "
            "that it was trained with."
        )


def _actor(seat: Seat, saved: SavedActor, place: int, joint: JointSpaces) -> Actor:
    encoder = None
    if saved.encoder:
        from rollscope.policies.image_encoder import frozen_encoder

        try:
            encoder = frozen_encoder(saved.encoder, joint.observation_spaces[place].shape)
        except (KeyError, RuntimeError) as error:
            raise FormatError(
                f"The image encoder in {seat.path} does not fit these observations. "
                "Give the task and the options that it was trained with."
            ) from error
    return Actor(
        weights=saved.weights,
        space=joint.action_spaces[place],
        heads=saved.heads,
        own_head=seat.agent if saved.heads > 1 else 0,
        encoder=encoder,
    )
