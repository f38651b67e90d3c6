"""Settles how bare weights are read: as the user asks, from their files, or by a trial. Runs in a worker."""

import re
from collections.abc import Callable
from dataclasses import asdict, replace
from pathlib import Path

from gymnasium import spaces

from rollscope.engine.policy_loaders import load_policy
from rollscope.engine.readings.critic_fit import fits_clearly_better, misfit, with_critics
from rollscope.engine.readings.store import ReadingStore, StoredTrial
from rollscope.engine.readings.trial import FIRST_SEED, Outcome, Trial, shared_means, with_reading
from rollscope.engine.running import run_episodes
from rollscope.envs.factory import view_of
from rollscope.errors import RollscopeError, UsageError
from rollscope.files import short_path
from rollscope.formats.checkpoints.bare.conventions import Odds
from rollscope.formats.checkpoints.bare.critics import find_critics, shares_activation
from rollscope.formats.checkpoints.bare.guess_network import spread_is_known
from rollscope.formats.checkpoints.bare.weight_marks import are_related
from rollscope.formats.checkpoints.bare.weights import likeliest, read_layers
from rollscope.formats.checkpoints.planning import plan_agent
from rollscope.formats.checkpoints.q_tables import ask_if_slippery
from rollscope.formats.checkpoints.state_dicts import open_bare_weights
from rollscope.formats.checkpoints.table import find_format
from rollscope.formats.items import Item
from rollscope.formats.logs.scores import logged_level
from rollscope.formats.plan import AgentPlan, Alternative, QuestionError
from rollscope.formats.scan import scan_paths
from rollscope.policies.layers import Critics
from rollscope.policies.reading import DISTRIBUTIONS, Reading
from rollscope.rollout_options import AUTOMATIC, Overrides
from rollscope.specs import ActionMode, FileRef, RolloutSpec, digest

# Raise this when a change to the candidates or to the verdict could alter an outcome.
_TRIAL_VERSION = 4
_WHEN_SAVED = re.compile(
    r"(?<![a-z])(best|final|last|latest|steps?|ep|epoch|iter)(?![a-z])|\d+[km]?(?=(_steps)?$)"
)
_LIKELIEST_OFFERED, _BEST_OFFERED = 5, 2
_FITS_AS_WELL = 0.6
_UNTRAINED = "Its biases are all zero, so it was saved before any training"


class ReadingSettler:
    """For one checkpoint. `spec_of` makes the spec of a plain greedy rollout."""

    def __init__(
        self, plan: AgentPlan, overrides: Overrides, root: Path, spec_of: Callable[[AgentPlan], RolloutSpec]
    ) -> None:
        self._plan, self._overrides, self._spec_of = plan, overrides, spec_of
        self._store = ReadingStore(root)
        self._path = Path(plan.item.path)
        self._open = getattr(find_format(plan.policy.kind), "open_weights", None) or open_bare_weights
        self._weights = self._open(self._path, overrides)
        self._actions = view_of(plan.env).actions
        self._run = digest(
            [str(self._path.parent), _series(self._path), sorted(self._weights.shapes.items())]
        )

    def settle(self, mode: ActionMode | None) -> tuple[AgentPlan, Overrides]:
        """The plan with its reading, and overrides that give it again in any workspace.

        Raises:
            QuestionError: with the readings and their trial scores, if nothing settles it.
        """
        overrides, weights = self._overrides, self._weights
        fingerprint, chosen = weights.marks.fingerprint, Reading.asked(overrides)
        self._check(chosen)
        if overrides.reading == AUTOMATIC:
            self._store.pick(self._run, fingerprint, None)
        remembered = None if overrides.reading else self._store.picked(self._run, fingerprint)
        said = Reading.parse(remembered).updated(chosen) if remembered else chosen

        if weights.code.problem and not said.activation:
            raise UsageError(
                f"The policy in {self._path} is no plain chain of layers: its class in {weights.code.source} "
                f"{weights.code.problem}. Give that class with --import MODULE --network MODULE:Class, or, "
                "if it is not the one that was trained, give --activation."
            )
        parts = weights.open_parts(self._actions, said)
        self._check_lake(likeliest(parts))
        is_picked = bool(remembered) or overrides.reading not in (None, AUTOMATIC)
        if all(len(options) == 1 for options in parts) and not self._may_be_normalised(is_picked):
            reading = likeliest(parts)
            why = "as picked earlier" if remembered else "as asked" if chosen.parts() else None
            why = why or (f"because {weights.grounds}" if weights.grounds else "the only way that it can be")
        elif (
            weights.marks.untrained
            and all(Odds.EXPECTED in options.values() for options in parts)
            and weights.trainer
        ):
            # No score can tell the readings of a network that has learned nothing.
            reading = likeliest(parts)
            why = f"{weights.trainer.name}'s default. {_UNTRAINED}"
        else:
            checkpoint, outcome = self._outcome(said, is_picked)
            if outcome.reading is None:
                raise self._question(checkpoint, outcome)
            reading, why = _parse(outcome.reading), self._why(checkpoint, outcome, said)
        if (mode or self._plan.default_mode) == "sample":
            self._check_sampling(reading)
        # A single part may be an experiment, unless it answers a question that was asked.
        if (
            reading.parts()
            and chosen.parts()
            and (overrides.reading or (not remembered and self._was_asked()))
        ):
            self._store.pick(self._run, fingerprint, reading.name)
        overrides = replace(overrides, reading=remembered) if remembered else overrides
        if self._plan.policy.kind != "state-dict":
            notes = [f"Its outputs were read as {reading.describe()}, {why}."] if reading.parts() else []
            policy = with_reading(self._plan.policy, reading)
            return replace(self._plan, policy=policy, notes=(*self._plan.notes, *notes)), overrides
        plan = replace(
            self._plan,
            policy=with_reading(self._plan.policy, reading),
            notes=(*self._plan.notes, f"Its bare weights were read as {reading.describe()}, {why}."),
        )
        return self._with_value_curve(plan, reading), overrides

    def _with_value_curve(self, plan: AgentPlan, reading: Reading) -> AgentPlan:
        """Only now, so that no trial pays for a critic."""
        if str(reading.outputs).startswith("atoms") and not self._weights.network.atoms:
            note = "Its atoms were not saved. Only a value curve would need their range."
            return replace(plan, notes=(*plan.notes, note))
        weights = self._weights
        if not shares_activation(weights, reading):
            network = replace(weights.network, trunk=(), actor=weights.network.to_actions, critic=())
            weights, options = replace(weights, network=network), {"network": asdict(network)}
            plan = replace(plan, policy=replace(plan.policy, options={**plan.policy.options, **options}))
        paths, ways = find_critics(weights, reading, self._actions)
        if not ways or "statistics" in plan.policy.files:
            return plan
        critics = ways[0] if len(ways) == 1 else self._best_fitting(plan, paths, ways)
        if critics is None:
            return plan
        policy = with_critics(plan.policy, paths, critics)
        note = (
            f"The value curve is {'Q(s, a)' if critics.sees_actions else 'V(s)'} of the "
            f"{'lowest ' if len(critics.networks) > 1 else ''}critic saved with it, read with "
            f"{critics.networks[0][0].activation or 'no hidden'} layers."
        )
        return replace(plan, policy=policy, notes=(*plan.notes, note))

    def _best_fitting(self, plan: AgentPlan, paths: list[Path], ways: list[Critics]) -> Critics | None:
        """The expected way, unless another explains the rewards better. That must then be clear."""
        spec, seeds = self._spec_of(plan), range(FIRST_SEED, FIRST_SEED + 2)
        fits = [misfit(replace(spec, policy=with_critics(spec.policy, paths, one)), seeds) for one in ways]
        best, second, *_ = sorted(fits)
        if best > _FITS_AS_WELL * fits[0]:
            return ways[0]
        return ways[fits.index(best)] if fits_clearly_better(best, second) else None

    def _check(self, chosen: Reading) -> None:
        box, name = self._actions, self._path.name
        outputs, count = self._weights.outputs, spaces.flatdim(box)
        if isinstance(box, spaces.Box) and self._weights.network.may_end_in_spreads:
            outputs = count
        is_one_each = (
            chosen.outputs not in DISTRIBUTIONS if chosen.outputs else not isinstance(box, spaces.Discrete)
        )
        if (outputs == count) != is_one_each and (chosen.outputs or is_one_each):
            raise UsageError(
                f"{name} gives {outputs} outputs for the {count} actions of {self._plan.env.id}, so they "
                f"cannot be read as {chosen.outputs or 'one for each'}. Check the env and --outputs."
            )
        if chosen.squash and chosen.squash.startswith("beta") != bool(self._weights.network.beta_layer):
            raise UsageError(
                f"--squash {chosen.squash} does not fit {name}: check whether it has a Beta head."
            )
        if chosen.action_scale == "saved" and self._weights.action_range is None:
            raise UsageError(f"No action scale was saved with {name}. Give bounds, unscaled or a number.")
        if (
            chosen.action_scale in ("bounds", "twice")
            and isinstance(box, spaces.Box)
            and not box.is_bounded()
        ):
            raise UsageError(f"{self._plan.env.id} has no action bounds to scale to. Give a number.")
        if self._weights.scaler is None and (chosen.obs_clip, chosen.obs_epsilon) != (None, None):
            raise UsageError(f"No observation scaler was saved with {name}, so there is none to adjust.")

    def _check_lake(self, reading: Reading) -> None:
        """A network that was trained on slippery ice relies on slipping, and seldom arrives without it."""
        spec = self._spec_of(replace(self._plan, policy=with_reading(self._plan.policy, reading)))
        if not spec.env.id.startswith("FrozenLake") or "is_slippery" in spec.env.kwargs:
            return
        firm = replace(spec, env=replace(spec.env, kwargs={**spec.env.kwargs, "is_slippery": False}))
        if run_episodes(load_policy(firm), firm, [FIRST_SEED])[0].true_return:
            raise ask_if_slippery(f"{self._path} reaches the goal on firm ice", self._overrides)

    def _check_sampling(self, reading: Reading) -> None:
        network = self._weights.network
        if isinstance(self._actions, spaces.Box):
            if not spread_is_known(network):
                raise UsageError(
                    f"{self._path.name} does not say how its spread is computed, so its actions cannot be "
                    "sampled. Run it with greedy actions."
                )
        elif network.head == "plain" and reading.outputs is None:
            raise QuestionError(
                f"The outputs of {self._path.name} may be logits or action values, which are sampled "
                "differently.\nGive --outputs logits or --outputs values, or run it with greedy actions.",
                [
                    Alternative(label=f"As {word}", overrides=replace(self._overrides, outputs=word))
                    for word in ("logits", "values")
                ],
            )

    def _may_be_normalised(self, is_picked: bool) -> bool:
        weights = self._weights
        is_said = self._overrides.statistics is not None or "statistics" in self._plan.policy.files
        if is_said or weights.scaler or weights.settings.normalised is not None:
            return False
        if weights.network.sees_images(weights.shapes):
            return False
        is_plain = weights.trainer is not None and not weights.trainer.may_normalise(weights.network)
        return weights.usually_normalised or not (is_picked or is_plain)

    def _outcome(self, said: Reading, is_picked: bool) -> tuple[Path, Outcome]:
        """One trial serves a whole run, unless its readings only agreed: at other steps they may not."""
        key = self._key(said, is_picked)
        stored = self._store.trial(key)
        if stored and stored.outcome.settled in ("expected", "clear", "log") and self._applies_here(stored):
            return Path(stored.checkpoint.path), stored.outcome
        item = self._most_trained()
        outcome = self._trial(item, said, is_picked, key)
        if outcome.settled == "agree" and item.path != self._plan.item.path:
            item = self._plan.item
            outcome = self._trial(item, said, is_picked, digest([key, item.path]))
        return Path(item.path), outcome

    def _key(self, said: Reading, is_picked: bool) -> str:
        spec = self._spec_of(self._plan)
        context = [
            spec.env,
            spec.code,
            self._weights.settings.reading,
            self._weights.code,
            self._plan.statistics,
        ]
        inputs = [
            self._overrides.statistics,
            self._may_be_normalised(is_picked),
            self._weights.scaler is None,
        ]
        return digest([_TRIAL_VERSION, self._run, said.parts(), repr(context), inputs])

    def _trial(self, item: Item, said: Reading, is_picked: bool, key: str) -> Outcome:
        checkpoint = FileRef.of(Path(item.path))
        if (stored := self._store.trial(key)) and stored.checkpoint == checkpoint:
            return stored.outcome
        weights, plan = self._open(Path(item.path), self._overrides), plan_agent(item, self._overrides)
        logged = logged_level(Path(item.run or self._path.parent), item.step, best=_role(item) == "best")
        trial = Trial(weights, self._spec_of(plan), weights.open_parts(self._actions, said))
        outcome = trial.run(logged, may_be_normalised=self._may_be_normalised(is_picked))
        self._store.save_trial(key, StoredTrial(checkpoint=checkpoint, outcome=outcome))
        return outcome

    def _was_asked(self) -> bool:
        stored = self._store.trial(self._key(Reading(), False))
        return stored is not None and stored.outcome.reading is None and self._applies_here(stored)

    def _applies_here(self, stored: StoredTrial) -> bool:
        try:
            return self._is_same_training(stored.checkpoint.verified_path())
        except RollscopeError:
            return False

    def _is_same_training(self, other: Path) -> bool:
        try:
            if other == self._path or read_layers(other)[1] != self._weights.shapes:
                return other == self._path
            weights = self._open(other, self._overrides)
            return are_related(weights.marks.fingerprint, self._weights.marks.fingerprint)
        except (RollscopeError, ValueError):
            return False

    def _most_trained(self) -> Item:
        own = self._plan.item
        files = [
            one
            for one in self._path.parent.iterdir()
            if _series(one) == _series(self._path) and one.suffix == self._path.suffix
        ]
        items = [one for one in scan_paths(files) if one.format == own.format and one.env == own.env]
        ranked = sorted(
            items, key=lambda one: (_role(one) == "best", _role(one) == "final", one.step or 0, one.path)
        )
        return next((one for one in reversed(ranked) if self._is_same_training(Path(one.path))), own)

    def _why(self, checkpoint: Path, outcome: Outcome, said: Reading) -> str:
        """The same words for every checkpoint that one trial serves, so that they are shown once."""
        means, trial = shared_means(outcome.scores), f"a trial of {checkpoint.name}"
        scores = f"it scored {_number(means.pop(str(outcome.reading)))}"
        scores += f", and the best other reading {_number(max(means.values()))}" if means else ""
        weights = self._weights if checkpoint == self._path else self._open(checkpoint, self._overrides)
        grounds = "it was asked for" if said.activation else weights.grounds
        match outcome.settled:
            case "only":
                return "as asked" if said.parts() else f"because {grounds or 'nothing else fits'}"
            case "agree":
                return f"because the likely readings score alike in {trial} ({scores})"
            case "log" if outcome.logged:
                logged = f"{_number(outcome.logged.mean)} in {outcome.logged.source}"
                return f"because in {trial} that matches the {logged} ({scores})"
            case "expected":
                return f"because {grounds or 'that is usual'}, and {trial} allows it ({scores})"
        return f"because that is clearly the trained one in {trial} ({scores})"

    def _question(self, checkpoint: Path, outcome: Outcome) -> QuestionError:
        """The same words for every checkpoint of the run, too."""
        means = shared_means(outcome.scores)
        best = sorted(means, key=lambda name: -means[name])[:_BEST_OFFERED]
        weights, trial = f"The weights in {short_path(checkpoint.parent)}", f"a trial of {checkpoint.name}"
        if outcome.normalised_score is not None:
            usual = " as is usual in CleanRL's PPO," if self._weights.usually_normalised else ""
            return QuestionError(
                f"{weights} seem to have been trained on normalised observations,{usual} and no statistics "
                f"were saved with them: {trial} scored {_number(means[best[0]])} on raw observations, "
                f"and {_number(outcome.normalised_score)} with statistics estimated from its own play.\nGive "
                "the real ones with --statistics FILE, or run on raw observations with --statistics none.",
                [
                    Alternative(
                        label="On raw observations", overrides=replace(self._overrides, statistics="none")
                    )
                ],
            )
        shown = {name: _parse(name) for name in [*list(means)[:_LIKELIEST_OFFERED], *best]}
        scale_alike = len({(one.scaler, one.obs_clip) for one in shown.values()}) == 1
        answers = [
            Alternative(
                label=(replace(reading, scaler=None) if scale_alike else reading).describe(),
                overrides=replace(self._overrides, reading=name),
                trial_score=means[name],
            )
            for name, reading in shown.items()
        ]
        width = max(len(one.label) for one in answers)
        rows = [
            f"{_number(one.trial_score or 0):>8}  {one.label:<{width}}  --reading {one.overrides.reading}"
            for one in answers
        ]
        logged = f" Its log says {_number(outcome.logged.mean)}." if outcome.logged else ""
        legend = " The last layer's output is y." if isinstance(self._actions, spaces.Box) else ""
        if self._weights.network.sees_images(self._weights.shapes):
            legend += " If your code prepares frames in a way of its own, name its wrappers in a config.yml."
        opening = (
            f"{weights} do not say how they were run in training, and {trial} does not show it.{logged} "
            f"Pick what your code does, which need not score best. It is remembered for this run.{legend}"
        )
        return QuestionError("\n".join([opening, *rows]), answers)


def _series(path: Path) -> list[str]:
    """The words that the checkpoints of one run share, as `agent_200.pt` and `best_agent.pt` do."""
    return re.findall(r"[^\W_]+", _WHEN_SAVED.sub("", path.stem.lower()))


def _role(item: Item) -> object:
    return item.details.get("role")


def _parse(name: str) -> Reading:
    return Reading.parse(name) if name else Reading()


def _number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
