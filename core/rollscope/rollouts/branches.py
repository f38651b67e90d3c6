"""The rollout in which another policy takes over a stored episode at some step."""

from dataclasses import replace

from rollscope.episode import Episode
from rollscope.errors import UsageError
from rollscope.specs import WrapperSpec
from rollscope.workspace.rollout_records import ProofInputs, RolloutRecord

_ACTING = ("action_indices", "atari", "baselines_atari", "clip_action", "frame_skip", "rescale_action")


def branch_record(origin: RolloutRecord, episode: Episode, step: int, heir: RolloutRecord) -> RolloutRecord:
    """One episode, which keeps the stored one's seed, and so its row and its rounding."""
    from rollscope.engine.prefix import branch_at

    ours, theirs = origin.spec, heir.spec
    assert ours is not None and theirs is not None and episode.seed is not None
    start = WrapperSpec(name="fixed_start", kwargs={"seed": episode.seed})
    spec = replace(
        ours,
        policy=theirs.policy,
        env=replace(ours.env, wrappers=(*theirs.env.wrappers, start)),
        mode=theirs.mode,
        epsilon=theirs.epsilon,
        code={name: mark for name, mark in theirs.code.items() if name != "simulator"},
        branch=branch_at(episode, step),
    )
    return RolloutRecord(
        name=heir.name,
        policy=heir.policy,
        spec=spec,
        first_seed=episode.seed,
        episodes=1,
        algorithm=heir.algorithm,
        notes=heir.notes,
        proof=heir.proof and ProofInputs(overrides=heir.overrides),
        critic=heir.critic,
    )


def require_same_acting(origin: RolloutRecord, episode: Episode, heir: RolloutRecord) -> None:
    """Without stored observations, a run of zero rewards could pass the check of the first steps."""
    if episode.observations is None and _acting(origin) != _acting(heir):
        raise UsageError(
            f"{heir.name} acts through other wrappers than {origin.name}, so the same actions would not lead "
            "to the same state. Choose a policy that was trained with the same wrappers."
        )


def _acting(record: RolloutRecord) -> list[WrapperSpec]:
    wrappers = record.spec.env.wrappers if record.spec else ()
    return [wrapper for wrapper in wrappers if wrapper.name in _ACTING or ":" in wrapper.name]
