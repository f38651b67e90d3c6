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
from rollscope.views.view import Provenance, View


def training_chart(imitator: Imitator) -> View:
    source = _imitator_source(imitator).about(f"How {imitator.name} trained", imitator.headline())
    return source.chart(data=imitator.to_frame())


def live_chart(curves: Curves) -> Figure:
    """Of a run that is still training, and so cannot be pinned."""
    return training_curves(curves, height=260)


def trial_verdict(imitator: Imitator, options: TrialOptions, trial: Trial) -> View:
    return _trial_source(imitator, options, trial).verdict()


def trial_chart(imitator: Imitator, options: TrialOptions, trial: Trial) -> View:
    clips = [
        clip(f"{one.name}, median", partial(trial.watch, *trial.beside(role), episode=seed), [one.id, seed])
        for role, one in trial.rollouts.items()
        if one.seeds
        for seed in [one.seed_of("median")]
    ]
    return _trial_source(imitator, options, trial).chart(data=trial.to_frame(), clips=clips)


def trial_film(
    imitator: Imitator, options: TrialOptions, trial: Trial, roles: Sequence[str], seed: int
) -> View:
    title = f"{' beside '.join(trial.rollouts[role].name for role in roles)} on {trial.learner.env}"
    mission = trial.mission(seed)
    sentence = f"From seed {seed}." if mission is None else f"The mission is: {mission}."
    return _trial_source(imitator, options, trial).about(title, sentence).film(*roles, episode=seed)


def _imitator_source(imitator: Imitator) -> ViewSource:
    record = imitator.record
    provenance = Provenance(
        files=hashed(imitator.name, imitator.path),
        env=record.env.id,
        more={"Learned from": f"{record.teacher.episodes:,} episodes of {', '.join(record.teacher.sources)}"},
    )
    setup = [f"learner = {call('rollscope.load_imitator', imitator.path)}"]
    return ViewSource(result=imitator, name="learner", setup=setup, provenance=provenance)


def _trial_source(imitator: Imitator, options: TrialOptions, trial: Trial) -> ViewSource:
    learner = _imitator_source(imitator)
    played = rollout_protocol(trial.rollouts.values())
    provenance = replace(
        played, interval=OVER_EPISODES, more={**learner.provenance.more, **played.more}, notes=trial.notes
    )
    setup = [*learner.setup, f"trial = {call('learner.evaluate', **options.changed())}"]
    source = ViewSource(result=trial, name="trial", setup=setup, provenance=provenance)
    return source.about(f"{imitator.name} beside its demonstrator", trial.headline())
