"""How often bare weights get the right score, a question, or a wrong score.

It trains small networks with PPO under every activation and head, saves each half-trained and trained
under names that say nothing, and sets Rollscope's score against that of the network itself.
"""

import argparse
import itertools
import json
import tempfile
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import gymnasium as gym
import numpy as np
import torch
from torch import Tensor, nn

from rollscope.engine.policy_loaders import load_policy
from rollscope.engine.running import run_episodes
from rollscope.envs.fast import make_fast_batch
from rollscope.formats.plan import QuestionError
from rollscope.formats.scan import scan_paths
from rollscope.rollout_options import Overrides, RolloutOptions
from rollscope.workspace.planning import plan_checkpoint

ACTIVATIONS = {"relu": nn.ReLU, "tanh": nn.Tanh, "elu": nn.ELU, "leaky_relu": nn.LeakyReLU, "silu": nn.SiLU}
HEADS = ("tanh,bounds", "linear,unscaled", "linear,bounds", "tanh,unscaled", "tanh,twice")
# The updates after which a network is saved, half-trained and trained.
STAGES = {"CartPole-v1": (3, 25), "Acrobot-v1": (8, 30), "Pendulum-v1": (30, 90)}
SEEDS = range(20)
ENVS, STEPS = 64, 32


@dataclass(frozen=True)
class Case:
    env: str
    activation: str
    head: str = ""
    normalised: bool = False
    """With statistics that are not saved."""

    @property
    def name(self) -> str:
        return "-".join(filter(None, [self.activation, self.head, "normalised" if self.normalised else ""]))


def cases() -> list[Case]:
    plain = [Case(env, name) for env in ("CartPole-v1", "Acrobot-v1") for name in ACTIVATIONS]
    plain += [Case("Pendulum-v1", *pair) for pair in itertools.product(ACTIVATIONS, HEADS)]
    return plain + [
        Case(env, name, "linear,unscaled" if env == "Pendulum-v1" else "", normalised=True)
        for env, name in itertools.product(STAGES, ("relu", "tanh"))
    ]


def layers(inputs: int, outputs: int, activation: type[nn.Module]) -> nn.Sequential:
    return nn.Sequential(
        nn.Linear(inputs, 64), activation(), nn.Linear(64, 64), activation(), nn.Linear(64, outputs)
    )


class Agent(nn.Module):
    def __init__(self, case: Case, inputs: int, outputs: int) -> None:
        super().__init__()
        self.case = case
        self.net, self.critic = (
            layers(inputs, outputs, ACTIVATIONS[case.activation]),
            layers(inputs, 1, nn.Tanh),
        )
        self.log_std = nn.Parameter(torch.zeros(outputs))
        self.centre, self.square = torch.zeros(inputs), torch.ones(inputs)

    def scaled(self, states: Tensor) -> Tensor:
        if not self.case.normalised:
            return states
        return ((states - self.centre) / (self.square - self.centre**2 + 1e-8).sqrt()).clamp(-10, 10)

    def outputs(self, inputs: Tensor) -> Tensor:
        """Logits, or mean actions in Pendulum's units."""
        outputs: Tensor = self.net(inputs)
        squash, _, scale = self.case.head.partition(",")
        return (outputs.tanh() if squash == "tanh" else outputs) * {"bounds": 2, "twice": 4}.get(scale, 1)

    def distribution(self, inputs: Tensor) -> torch.distributions.Distribution:
        if self.case.head:
            return torch.distributions.Normal(
                self.outputs(inputs)[:, 0], self.log_std.exp(), validate_args=False
            )
        return torch.distributions.Categorical(logits=self.outputs(inputs), validate_args=False)

    def for_env(self, actions: Tensor) -> np.ndarray:
        return (actions.clamp(-2, 2)[:, None] if self.case.head else actions).numpy()


@torch.no_grad()
def true_returns(agent: Agent) -> list[float]:
    env = gym.make(agent.case.env)
    assert env.spec is not None
    batch, alive, totals = (
        make_fast_batch(env.unwrapped, len(SEEDS)),
        np.ones(len(SEEDS), bool),
        np.zeros(len(SEEDS)),
    )
    for seed in SEEDS:
        batch.reset(seed, np.random.default_rng(seed))
    for _ in range(env.spec.max_episode_steps or 0):
        outputs = agent.outputs(agent.scaled(torch.tensor(batch.observe())))
        rewards, ended, _ = batch.step(
            agent.for_env(outputs[:, 0] if agent.case.head else outputs.argmax(1)), alive
        )
        totals += rewards * alive
        alive = alive & ~ended
    return list(totals)


def train(case: Case, seed: int, folder: Path) -> None:
    torch.manual_seed(seed)
    rng, env = np.random.default_rng(seed), gym.make(case.env)
    assert env.spec is not None
    batch, limit = make_fast_batch(env.unwrapped, ENVS), env.spec.max_episode_steps or 0
    agent = Agent(case, gym.spaces.flatdim(env.observation_space), gym.spaces.flatdim(env.action_space))
    optimiser = torch.optim.Adam(agent.parameters(), 3e-3)
    gamma, reward_scale = (0.95, 0.05) if case.head else (0.99, 0.05)
    for row in range(ENVS):
        batch.reset(row, rng)
    ages, seen = rng.integers(limit, size=ENVS), 0
    for update in range(1, STAGES[case.env][-1] + 1):
        steps = []
        with torch.no_grad():
            for _ in range(STEPS):
                states, seen = torch.tensor(batch.observe()), seen + 1
                agent.centre += (states.mean(0) - agent.centre) / seen
                agent.square += ((states**2).mean(0) - agent.square) / seen
                inputs = agent.scaled(states)
                actions = (policy := agent.distribution(inputs)).sample()
                rewards, ended, _ = batch.step(agent.for_env(actions), np.ones(ENVS, bool))
                later = agent.critic(agent.scaled(torch.tensor(batch.observe())))[:, 0] * torch.tensor(~ended)
                target = torch.tensor(rewards).float() * reward_scale + gamma * later
                done = ended | ((ages := ages + 1) >= limit)
                for row in done.nonzero()[0].tolist():
                    batch.reset(row, rng)
                ages[done] = 0
                steps.append((inputs, actions, policy.log_prob(actions), target, torch.tensor(~done)))
            inputs, actions, logs, targets, goes_on = map(torch.stack, zip(*steps, strict=True))
            values = agent.critic(inputs)[..., 0]
            advantages = targets - values
            for step in reversed(range(STEPS - 1)):
                advantages[step] += gamma * 0.9 * goes_on[step] * advantages[step + 1]
        table = [one.flatten(0, 1) for one in (inputs, actions, logs, advantages, advantages + values)]
        for rows in torch.cat([torch.randperm(ENVS * STEPS) for _ in range(4)]).split(512):
            inputs, actions, logs, advantages, targets = (one[rows] for one in table)
            advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-8)
            ratio = (agent.distribution(inputs).log_prob(actions) - logs).exp()
            gain = torch.min(ratio * advantages, ratio.clamp(0.8, 1.2) * advantages).mean()
            optimiser.zero_grad()
            torch.autograd.backward((agent.critic(inputs)[:, 0] - targets).square().mean() - gain)
            optimiser.step()
        if update in STAGES[case.env]:
            stage = "trained" if update == STAGES[case.env][-1] else "half-trained"
            (place := folder / case.env / case.name / stage).mkdir(parents=True)
            spread = {"log_std": agent.log_std.data} if case.head and rng.random() < 0.5 else {}
            torch.save({**agent.net.state_dict(), **spread}, place / "weights.pt")
            (place / "truth.json").write_text(json.dumps(true_returns(agent)))


def judge(path: Path, workspace: Path) -> tuple[str, float]:
    """Right is within 5% of the network's own mean, or inside that mean's 95% interval."""
    (item,) = scan_paths([path])
    began = time.process_time()
    try:
        spec = plan_checkpoint(item, Overrides(), RolloutOptions(), workspace).spec
    except QuestionError:
        return "asked", time.process_time() - began
    seconds = time.process_time() - began
    assert spec is not None
    truth = np.array(json.loads((path.parent / "truth.json").read_text()))
    score = np.mean(
        [one.rewards.sum() for one in run_episodes(load_policy(spec), spec, SEEDS) if one.rewards is not None]
    )
    allowed = max(0.05 * abs(truth.mean()), 2.093 * truth.std(ddof=1) / len(truth) ** 0.5)
    if abs(score - truth.mean()) <= allowed:
        return "right", seconds
    case, reading = "/".join(path.parts[-4:-1]), spec.policy.options["reading"]
    print(f"wrong: {case}: {score:.0f} for {truth.mean():.0f}, as {reading}")
    return "wrong", seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--keep", type=Path, help="a folder for the networks, so that they are trained once")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as scratch:
        folder = (arguments.keep or Path(scratch)).absolute() / f"seed{arguments.seed}"
        for place, case in enumerate(cases()):
            if not (folder / case.env / case.name / "trained").exists():
                train(case, 1000 * arguments.seed + place, folder)
        seconds = []
        groups = {stage: f"*/*/{stage}/weights.pt" for stage in ("trained", "half-trained")}
        paths = {name: sorted(folder.glob(pattern)) for name, pattern in groups.items()}
        lost = [path for own in paths.values() for path in own if "normalised" in path.parts[-3]]
        paths = {name: [path for path in own if path not in lost] for name, own in paths.items()}
        for stage, own in {**paths, "normalised, with the statistics lost": lost}.items():
            results = [judge(path, Path(scratch)) for path in own]
            counts = Counter(verdict for verdict, _ in results)
            print(f"{stage}: " + ", ".join(f"{counts[name]} {name}" for name in ("right", "asked", "wrong")))
            seconds += [spent for _, spent in results]
        print(f"CPU seconds for a trial: median {np.median(seconds):.1f}, most {max(seconds):.1f}")


if __name__ == "__main__":
    main()
