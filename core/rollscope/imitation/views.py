"""Views of a clone or an AIRL policy, and of its trial. No command plays a trial alone."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import partial

from rollscope.imitation.api import Imitator
from rollscope.imitation.results import LEARNER, Trial, TrialOptions
from rollscope.rollouts.protocols import OVER_EPISODES, hashed, rollout_protocol
from rollscope.views.snippets import call
from rollscope.views.source import ViewSource, clip
from rollscope.views.view import Provenance, View


def training_chart(imitator: Imitator) -> View:
    subject = _imitator_subject(imitator).about(f"How {imitator.name} trained", imitator.headline())
    return subject.chart(data=imitator.to_frame())


def trial_verdict(imitator: Imitator, options: TrialOptions, trial: Trial) -> View:
    return _trial_subject(imitator, options, trial).verdict()


def trial_chart(imitator: Imitator, options: TrialOptions, trial: Trial) -> View:
    clips = [
        clip(f"{one.name}, median", partial(trial.watch, *trial._beside(role), episode=seed), [one.id, seed])
        for role, one in trial.rollouts.items()
        if one.seeds
        for seed in [one.seed_of("median")]
    ]
    return _trial_subject(imitator, options, trial).chart(data=trial.to_frame(), clips=clips)


def trial_film(
    imitator: Imitator, options: TrialOptions, trial: Trial, roles: Sequence[str], seed: int
) -> View:
    title = f"{' beside '.join(trial.rollouts[role].name for role in roles)} on {trial.rollouts[LEARNER].env}"
    mission = trial._mission(seed)
    sentence = f"From seed {seed}." if mission is None else f"The mission is: {mission}."
    return _trial_subject(imitator, options, trial).about(title, sentence).film(*roles, episode=seed)


def _imitator_subject(imitator: Imitator) -> ViewSource:
    record = imitator.record
    provenance = Provenance(
        files=hashed(imitator.name, imitator.path),
        env=record.env.id,
        more={"Learned from": f"{record.teacher.episodes:,} episodes of {', '.join(record.teacher.sources)}"},
    )
    setup = [f"learner = {call('rollscope.load_imitator', imitator.path)}"]
    return ViewSource(result=imitator, name="learner", setup=setup, provenance=provenance)


def _trial_subject(imitator: Imitator, options: TrialOptions, trial: Trial) -> ViewSource:
    learner, usual = _imitator_subject(imitator), asdict(TrialOptions())
    chosen = {name: value for name, value in asdict(options).items() if value != usual[name]}
    played = rollout_protocol(trial.rollouts.values())
    provenance = replace(
        played, interval=OVER_EPISODES, more={**learner.provenance.more, **played.more}, notes=trial.notes
    )
    setup = [*learner.setup, f"trial = {call('learner.evaluate', **chosen)}"]
    subject = ViewSource(result=trial, name="trial", setup=setup, provenance=provenance)
    return subject.about(f"{imitator.name} beside its demonstrator", trial.headline())
