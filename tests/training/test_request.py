"""Requests, and the command that each one shows. Nothing is trained here."""

import json
import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rollscope.cli.main import make_parser
from rollscope.cli.train import training_options
from rollscope.errors import UsageError
from rollscope.options import REQUIRED, declared
from rollscope.training.options import METHODS, TrainingRequest, can_vary, find_method, grid_text, grid_values

PARSER = make_parser()
TEXT = st.text(" -=,'\"$;`\\{}%aé\n", min_size=1, max_size=6) | st.sampled_from(
    ["none", "--json", "1", "true"]
)
JSON = st.recursive(st.booleans() | st.integers(-9, 9) | st.floats(-9, 9) | TEXT, st.lists, max_leaves=3)


def values_of(one):
    if one.choices:
        return st.sampled_from(one.choices)
    if one.kind is int:
        return st.integers(int(one.low), int(one.high))
    if one.kind is float:
        return st.floats(one.low, one.high)
    return {
        bool: st.booleans(),
        str: TEXT.filter(lambda text: text != "--"),  # argparse drops it.
        tuple: st.lists(TEXT, min_size=1, max_size=3),
        dict: st.dictionaries(TEXT, JSON, max_size=2),
    }[one.kind]


def parsed(command):
    arguments = PARSER.parse_args(shlex.split(shlex.join(command))[1:])
    options = training_options(arguments)
    shared = {name: options.pop(name, None) for name in ("seeds", "grid", "out")}
    return TrainingRequest.checked(arguments.method, options, **shared)


@st.composite
def requests(draw, method):
    settings = declared(method.config)
    chosen = {*draw(st.lists(st.sampled_from([one.name for one in settings]), max_size=5)), "reward"}
    values = {
        one.name: draw(values_of(one)) for one in settings if one.default is REQUIRED or one.name in chosen
    }
    varied = draw(st.sampled_from([one for one in settings if can_vary(one) or one.kind is dict]))
    name, tried = (f"{varied.name}.entry", JSON) if varied.kind is dict else (varied.name, values_of(varied))
    grid = {name: draw(st.lists(tried, min_size=1, max_size=3))}
    seeds = draw(st.lists(st.integers(0, 2**31 - 1), min_size=1, max_size=3))
    try:
        return TrainingRequest.checked(
            method.name, values, seeds=seeds, grid=grid, out=draw(st.none() | TEXT)
        )
    except UsageError:
        # Settings that contradict each other, such as a buffer smaller than a batch.
        return draw(st.nothing())


@pytest.mark.parametrize(
    "method", {method.config: method for method in METHODS}.values(), ids=lambda one: one.name
)
@given(data=st.data())
def test_the_command_that_is_shown_parses_back_into_the_same_runs(method, data):
    request = data.draw(requests(method))
    again = parsed(request.command())
    assert again == request and again.variants() == request.variants()


def test_a_command_is_short_and_its_grid_is_every_combination(no_imports):
    settings = {"env": "CartPole-v1", "steps": 100_000, "normalize": True, "hyperparameters": {"n_epochs": 2}}
    grid = {"learning-rate": [1e-3, 3e-4], "hyperparameters.n_steps": [8, 16]}
    request = TrainingRequest.checked("PPO", settings, seeds=range(2), grid=grid)
    assert shlex.join(request.command()) == (
        """rollscope train ppo --env CartPole-v1 --normalize --hyperparameters '{"n_epochs": 2}'"""
        " --seed 0 1 --grid learning_rate=0.001,0.0003 --grid hyperparameters.n_steps=8,16"
    )
    variant, config = request.variants()[2]
    assert (request.count, variant.number, str(variant.folder)) == (8, 3, "learning_rate=0.0003,n_steps=8")
    assert config.model_arguments == {"n_epochs": 2, "n_steps": 8, "learning_rate": 3e-4}


@given(st.lists(JSON, min_size=1, max_size=4))
def test_grid_values_survive_being_typed(values):
    assert json.dumps(grid_values(grid_text(values))) == json.dumps(values)


@pytest.mark.parametrize(
    ("given_name", "env", "name"),
    [
        ("QR-DQN", "CartPole-v1", "qrdqn"),
        ("RecurrentPPO", "CartPole-v1", "ppo_lstm"),
        ("Low_Finetune", "car", "low-finetune"),
        ("DDPG", "Pendulum-v1", "ddpg"),
        ("DDPG", "spread", "independent-ddpg"),
        ("CoachMADDPG", "spread", "coachmaddpg"),
    ],
)
def test_names_are_taken_in_any_spelling_and_ddpg_follows_the_env(given_name, env, name):
    assert find_method(given_name, env).name == name
    assert PARSER.parse_args(["train", given_name, "--env", env]).method == name


@pytest.mark.parametrize("method", METHODS, ids=lambda one: one.name)
def test_every_method_has_help_and_the_flags_of_the_contract(command, method):
    code, text, _ = command("train", method.name, "--help")
    assert code == 0 and all(
        f"  {flag} " in text for flag in ("--env", "--seed", "--steps", "--out", "--device")
    )


@pytest.mark.parametrize(
    ("settings", "more", "message"),
    [
        ({"step": 5}, {}, "no setting 'step'. Did you mean steps?"),
        ({"steps": 0}, {}, "steps is 0. "),
        ({"gamma": float("nan")}, {}, "gamma is nan"),
        ({"env": ""}, {}, "needs --env"),
        ({"reward_clip": 1}, {}, "Add --reward"),
        ({"hyperparameters": {"tensorboard_log": "elsewhere"}}, {}, "set by Rollscope"),
        ({"gamma": 0.9, "hyperparameters": {"gamma": 0.8}}, {}, "given twice"),
        ({}, {"seeds": []}, "No seed was given"),
        ({}, {"seeds": [-1]}, "A seed is -1"),
        ({}, {"grid": {"env": ["a", "b"]}}, "cannot vary env"),
        ({}, {"grid": {"gamma": [0.9, 2]}}, "gamma is 2"),
        ({}, {"grid": {"gamma": []}}, "no values for gamma"),
        ({}, {"grid": {"steps": range(1, 102)}, "seeds": [0, 1]}, "202 runs"),
    ],
)
def test_a_bad_request_is_refused_with_its_fix(settings, more, message):
    with pytest.raises(UsageError, match=message):
        TrainingRequest.checked("ppo", {"env": "CartPole-v1", **settings}, **more)
