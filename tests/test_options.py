import inspect
import math
from pathlib import Path

import numpy as np
import pytest

import rollscope
from rollscope.errors import UsageError
from rollscope.imitation.options import TrialOptions
from rollscope.options import checked_arguments
from rollscope.rewards.options import FitOptions, RewardSpec
from rollscope.training.options import TrainingRequest

WRONG = {
    int: [True, "3", 2.5, math.nan],
    float: [True, "0.5", math.nan],
    bool: ["no", 1, None],
    str: [3, True],
}
WRONG |= {kind | None: [value for value in values if value is not None] for kind, values in WRONG.items()}
CLASSES = [FitOptions, TrialOptions, RewardSpec, rollscope.Shaping]
FUNCTIONS = [one for name in rollscope.__all__ if inspect.isfunction(one := getattr(rollscope, name))]


@pytest.mark.parametrize("public", [*CLASSES, *FUNCTIONS], ids=lambda public: public.__name__)
def test_every_option_refuses_a_value_of_the_wrong_type(public):
    parameters = inspect.signature(public).parameters.values()
    named = [one for one in parameters if one.kind in (one.KEYWORD_ONLY, one.POSITIONAL_OR_KEYWORD)]
    required = {one.name: "trex" for one in named if one.default is one.empty}
    for one in named:
        for value in WRONG.get(one.annotation, ()):
            with pytest.raises(UsageError) as refusal:
                public(**{**required, one.name: value})
            assert f"{one.name} is {value!r}" in str(refusal.value)


@pytest.mark.parametrize(
    "wrong",
    [{"noise_levels": "0 1"}, {"noise_levels": (0, "1")}, {"noise_levels": 0.5}, {"method": None}],
    ids=str,
)
def test_collections_and_choices_are_checked_too(wrong):
    with pytest.raises(UsageError, match=next(iter(wrong))):
        FitOptions(**wrong)


def test_what_plainly_stands_for_the_type_is_taken():
    options = FitOptions(
        seed=np.int64(3), weight_decay=0, noise_levels=np.linspace(0, 1, 3), labels=Path("labels.csv")
    )
    assert (type(options.seed), options.noise_levels) == (int, (0, 0.5, 1))


def test_an_iterator_is_not_used_up():
    @checked_arguments
    def total(seeds: list[int]):
        return sum(seeds)

    assert total(iter([1, 2])) == total(range(3)) == 3


@pytest.mark.parametrize("wrong", [{"settings": {"steps": True}}, {"seeds": [True]}], ids=str)
def test_training_takes_no_flag_for_a_number(wrong):
    settings = {"env": "CartPole-v1", **wrong.get("settings", {})}
    with pytest.raises(UsageError, match="True"):
        TrainingRequest.checked("ppo", settings, seeds=wrong.get("seeds", [0]))
