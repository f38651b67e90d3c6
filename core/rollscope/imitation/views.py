"""Views of a clone or an AIRL policy, and of its trial. No command plays a trial alone."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from plotly.graph_objects import Figure

from rollscope.imitation.charts import Curves, training_curves
from rollscope.imitation.options import TrialOptions
from rollscope.imitation.results import Imitator, Trial
from rollscope.rollouts.protocols import OVER_EPISODES, hashed, rollout_protocol
from rollscope.views.source import ViewSource, call, clip
from rollscope.views.view import Clip, Provenance, View


def training_chart(imitator: Imitator) -> View:
    source = _imitator_source(imitator).about(f"How {imitator.name} trained", imitator.headline)
    return source.chart(data=imitator.to_frame)


def live_chart(curves: Curves) -> Figure:
    """Of a run that is still training, and so cannot be pinned."""
    return training_curves(curves, height=260)


def trial_verdict(imitator: Imitator, options: TrialOptions, trial: Trial) -> View:
    return _trial_source(imitator, options, trial).verdict()


def trial_chart(
    imitator: Imitator, options: TrialOptions, trial: Trial, playing: Sequence[tuple[str, int]] = ()
) -> View:
    """`playing` is the (rollout id, seed) of episodes that a page rings."""
    marks = {"marked": playing} if playing else None
    source = _trial_source(imitator, options, trial)
    return source.chart(data=trial.to_frame, clips=partial(_median_clips, trial), marks=marks)


def trial_film(
    imitator: Imitator, options: TrialOptions, trial: Trial, roles: Sequence[str], seed: int
) -> View:
    def sentence() -> str:
        mission = trial.mission(seed)
        return f"From seed {seed}." if mission is None else f"The mission is: {mission}."

    title = f"{' beside '.join(trial.rollouts[role].name for role in roles)} on {trial.learner.env}"
    return _trial_source(imitator, options, trial).about(title, sentence).film(*roles, episode=seed)


def _median_clips(trial: Trial) -> list[Clip]:
    return [
        clip(f"{one.name}, median", partial(trial.watch, *trial.beside(role), episode=seed), [one.id, seed])
        for role, one in trial.rollouts.items()
        if one.seeds
        for seed in [one.seed_of("median")]
    ]


def _imitator_source(imitator: Imitator) -> ViewSource:
    record, teacher = imitator.record, imitator.record.teacher
    return ViewSource(
        result=imitator,
        name="learner",
        setup=lambda: [f"learner = {call('rollscope.load_imitator', imitator.path)}"],
        provenance=lambda: Provenance(
            files=hashed(imitator.name, imitator.path),
            env=record.env.id,
            more={"Learned from": f"{teacher.episodes:,} episodes of {', '.join(teacher.sources)}"},
        ),
    )


def _trial_source(imitator: Imitator, options: TrialOptions, trial: Trial) -> ViewSource:
    learner = _imitator_source(imitator)

    def provenance() -> Provenance:
        played = rollout_protocol(trial.rollouts.values())
        more = {**learner.provenance.more, **played.more}
        return replace(played, interval=OVER_EPISODES, more=more, notes=trial.notes)

    return ViewSource(
        result=trial,
        name="trial",
        setup=lambda: [*learner.setup, f"trial = {call('learner.evaluate', **options.changed())}"],
        provenance=provenance,
    ).about(f"{imitator.name} beside its demonstrator", trial.headline)
