"""Cloning and AIRL, as the command line and the Train page offer them. Imports no torch."""

from rollscope.imitation.options import AirlOptions, CloneOptions
from rollscope.learning.protocol import Method, Trainer, single_agent_envs


def _trainer() -> Trainer:
    from rollscope.imitation import runs

    return runs


IMITATION_METHODS = (
    Method(
        name="bc",
        title="Behaviour cloning",
        summary="behaviour cloning, on vectors, Atari frames or BabyAI",
        family="imitation",
        config=CloneOptions,
        trainer=_trainer,
        envs=single_agent_envs,
        score="clone_validation_loss",
        resumes="exactly",
    ),
    Method(
        name="airl",
        title="AIRL",
        summary="adversarial inverse RL with PPO, on vectors or Atari frames",
        family="imitation",
        config=AirlOptions,
        trainer=_trainer,
        envs=single_agent_envs,
        score="true_return",
    ),
)
