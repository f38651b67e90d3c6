"""What different tools call the same thing. Names are in the form that `column_key` gives."""

import re
import unicodedata
from collections.abc import Iterable, Mapping

from rollscope.formats.logs.series import ENV_STEPS, EVAL_RETURN, TRAIN_RETURN, Series
from rollscope.formats.tables import column_key


def _names(text: str) -> tuple[str, ...]:
    return tuple(text.split())


ALGORITHM = _names(
    "algorithm algo alg_name agent_alg alg algorithm_name algo_name algo.name algorithm.name agent.name "
    "method agent algorithm.choice algo.choice agent.choice exp_name model config.type"
)
TASK = _names(
    "task task_name env env_id env_name environment gym_id game env.id env.env_id env.name task.name "
    "env.env_name env.task env.task_name task.choice dataset problem"
)
TASK_PARTS = _names(
    "domain_name domain scenario scenario_name map_name env_args.map_name env_args.key map level"
)
"""What goes with a task's name to make it whole, or stands for it."""
SEED = _names("seed random_seed run_seed seed_num rep repeat replicate")
RUN = _names("run run_id run_name name trial")
BUDGET = _names("n_timesteps total_timesteps num_timesteps total_steps")
STEPS = _names(
    "time/total_timesteps global_step total_timesteps misc/total_timesteps total/steps env_steps env_step "
    "timesteps timestep timestepssofar num_env_steps_sampled_lifetime timesteps_total totalenvinteracts "
    "totalenvsteps total_env_steps exploration/num_steps_total expl/num_steps_total "
    "number_of_env_steps_total total_transitions total_steps "
    "steps step frames frame time_steps time_step xs"
)
EPISODES = _names("episode episodes episode_id episode_index")
ITERATIONS = _names("iteration iterations iter itr epoch epochs update training_iteration")
SCORES = _names(
    "score final_score normalized_score normalised_score mean_score return final_return mean_return "
    "average_return episode_return reward mean_reward performance result value ys"
)
KNOWN_ALGORITHMS = frozenset(
    _names(
        "a2c a3c acer acktr airl ars bc c51 coachmaddpg cql crossq d4pg ddpg ddqn dqn dreamer dreamerv3 droq "
        "drq dsac gail her impala ippo iql iqn maddpg mappo maskableppo mpo ppg ppo ppo1 ppo2 qmix qrdqn "
        "rainbow recurrentppo redq reinforce sac sharedmaddpg td3 tdmpc teammaddpg tqc trpo vdn vpg"
    )
)

_PAPER_NAMES = {"qrdqn": "QR-DQN", "crossq": "CrossQ", "droq": "DroQ", "tdmpc": "TD-MPC", "drq": "DrQ"}
_METRIC_NAMES = {EVAL_RETURN: "evaluation return", TRAIN_RETURN: "training return"}
_ALIASES = {
    EVAL_RETURN: _names(
        "eval_return eval/mean_reward eval_total_reward_exploit eval_total_reward eval/return "
        "eval/episodic_return eval/episode_reward eval/reward eval_reward test/reward averagetestepret "
        "evaluation/average_returns eval/average_returns evaluation/returns_mean eval/returns_mean "
        "test_returns_mean evaluation/averagereturn evaluation/return_average "
        "evaluation/env_runners/episode_return_mean evaluation/episode_reward_mean "
        "ray/tune/evaluation/env_runners/episode_return_mean ray/tune/evaluation/episode_reward_mean"
    ),
    TRAIN_RETURN: _names(
        "train_return rollout/ep_rew_mean charts/episodic_return eprewmean ep_rewmean ep_rew_mean "
        "ep_reward_mean mean_100_episode_reward rollout/return episode_reward_mean episode_reward "
        "total_reward train/episode_reward averageepret averagereturn episodic_return episode_return "
        "exploration/average_returns expl/average_returns env_runners/episode_return_mean "
        "env_runners/episode_reward_mean ray/tune/env_runners/episode_return_mean "
        "ray/tune/episode_reward_mean "
        "reward_/_total_reward_(mean) train/mean_reward rewards/step episode/score return_mean return reward"
    ),
}
RETURNS = (*_ALIASES[EVAL_RETURN], *_ALIASES[TRAIN_RETURN])
_SCORE_WORD = re.compile(r"score|return|reward|rew_?mean|success|epret|(^|[/_])(ep_r|rew|ret)$")
_OTHER_QUANTITY = re.compile(
    r"loss|entropy|(^|[/_.])(std|min|max)(test)?(ep)?ret|(^|[/_.])"
    r"(std|stdev|stderr|sem|sd|var|ci|min|max|err|error|len|lengths?|costs?|fps|scale|scaling|coef|threshold)($|[/_.])"
)


def first_of(names: Iterable[str], wanted: Iterable[str]) -> str | None:
    """The one of `names` that matches the earliest of `wanted`."""
    spellings = {column_key(name): name for name in reversed(list(names))}
    return next((spellings[key] for key in wanted if key in spellings), None)


def find_axis(columns: Iterable[str]) -> tuple[str | None, str]:
    """The column that counts progress, and its unit. `train/global_step` is as good as `global_step`."""
    whole = list(columns)
    ends = {name.rpartition("/")[2]: name for name in reversed(whole)}
    for wanted, unit in (
        (STEPS, ENV_STEPS),
        (EPISODES, "episodes"),
        (ITERATIONS, "iterations"),
        (("entry",), "entries"),
    ):
        if found := first_of(whole, wanted) or ends.get(first_of(ends, wanted) or ""):
            return found, unit
    return None, ""


def find_counter(columns: Iterable[str]) -> tuple[str | None, str]:
    """As `find_axis`, among the columns that do not count steps."""
    return find_axis(name for name in columns if find_axis([name])[1] != ENV_STEPS)


def is_other_quantity(name: str) -> bool:
    """A loss, a length or a spread, whatever else its name holds."""
    return bool(_OTHER_QUANTITY.search(column_key(name)))


def is_score(name: str) -> bool:
    key = column_key(name)
    return key in SCORES or (bool(_SCORE_WORD.search(key)) and not is_other_quantity(name))


def is_evaluation(name: str) -> bool:
    """Whether a metric, or a path within a run such as `eval/0.monitor.csv`, is one of evaluation."""
    return bool(re.search(r"(^|[/_. -])(eval|evaluation|test)s?($|[/_. -])", name, re.IGNORECASE))


def common_name(name: str) -> str:
    """`eval_return` or `train_return` for any tool's name for them, the columns of raw files included."""
    key = column_key(name)
    raw = {"r": TRAIN_RETURN, "results": EVAL_RETURN}
    return next((common for common, aliases in _ALIASES.items() if key in aliases), raw.get(key, key))


def with_common_names(series: Mapping[str, Series]) -> dict[str, Series]:
    """Add `eval_return` and `train_return`, so that runs logged by different tools can be compared."""
    found = {common: first_of(series, aliases) for common, aliases in _ALIASES.items()}
    return {common: series[own] for common, own in found.items() if own is not None} | dict(series)


def same_name(name: str) -> str:
    """A form under which the spellings of one name agree."""
    return unicodedata.normalize("NFKC", name).strip().casefold()


def spoken(name: str) -> str:
    """A familiar algorithm as papers write it; any other name as it is.

    >>> spoken("ppo (gamma=0.9)"), spoken("ours")
    ('PPO (gamma=0.9)', 'ours')
    """
    first, space, rest = name.partition(" ")
    if first not in KNOWN_ALGORITHMS:
        return name
    return _PAPER_NAMES.get(first, first.upper() if len(first) <= 6 else first) + space + rest


def spoken_metric(metric: str) -> str:
    """Our two common names in words; any other as its log has it."""
    return _METRIC_NAMES.get(metric, metric)
