"""What 100 dropout returns cost beside one plain pass, and our MCMC beside a one-chain torch loop."""

import tempfile
import time
from pathlib import Path

import numpy as np
import torch

from rollscope.episode import Array, Episode
from rollscope.rewards.auditing.scores import score_episode
from rollscope.rewards.fitting.brex import sample_posterior
from rollscope.rewards.models.loading import open_reward
from rollscope.rewards.models.networks import RewardNet
from rollscope.rewards.options import FitOptions, RewardSpec, Transform
from rollscope.stats.convergence import effective_sample_size
from rollscope.workspace.workers.pool import WorkerPool

# The published setting: 12 demonstrations, 64 features, and steps of 0.005.
DEMONSTRATIONS, FEATURES, STEP_SIZE = 12, 64, 0.005
PLAIN_STEPS = 40_000


def save_untrained_net(path: Path) -> Path:
    """The published T-REX layout. Its cost does not depend on its weights."""
    torch.save(RewardNet(channels=(16, 16, 16, 16)).state_dict(), path)
    return path


def dropout_cost(net: Path, transform: Transform) -> float:
    frames = np.random.default_rng(0).integers(256, size=(513, 84, 84, 4), dtype=np.uint8)
    episode = Episode(observations=frames, actions=np.zeros(512), rewards=None)
    rewards = [
        open_reward(RewardSpec(source=str(net), transform=transform, dropout=on)) for on in (False, True)
    ]
    seconds = np.zeros((21, 2))
    for repeat, turn in np.ndindex(seconds.shape):
        # They take turns to go first.
        which = (repeat + turn) % 2
        start = time.process_time()
        score_episode(rewards[which], episode, None)
        seconds[repeat, which] = time.process_time() - start
    return float(np.median(seconds[1:, 1] / seconds[1:, 0]))


def plain_chain(counts: Array, pairs: Array) -> Array:
    """The published sampler, with all pairs in one call and the current likelihood remembered."""
    features, indices = torch.tensor(counts, dtype=torch.float32), torch.tensor(pairs)
    labels = torch.ones(len(pairs), dtype=torch.long)

    def log_likelihood(weights: torch.Tensor) -> float:
        returns = features @ weights
        if returns[0] < 0:
            return -np.inf
        return -torch.nn.functional.cross_entropy(returns[indices], labels, reduction="sum").item()

    torch.manual_seed(0)
    weights = features[0] / features[0].norm()
    current, chain = log_likelihood(weights), []
    for _ in range(PLAIN_STEPS):
        proposal = weights + STEP_SIZE * torch.randn(FEATURES)
        proposal /= proposal.norm()
        proposed = log_likelihood(proposal)
        if torch.rand(1).log().item() < proposed - current:
            weights, current = proposal, proposed
        chain.append(weights)
    return torch.stack(chain).numpy()


def mcmc_rates() -> Array:
    """[plain, ours] by [samples, effective samples of the median weight], a second. Half is burn-in."""
    rng = np.random.default_rng(0)
    # Better demonstrations last longer, as on Atari, so their counts grow along one direction.
    counts = np.outer(np.arange(1, DEMONSTRATIONS + 1), rng.normal(size=FEATURES)) * 5
    counts += rng.normal(size=counts.shape) * 5
    pairs, options = np.column_stack(np.triu_indices(DEMONSTRATIONS, 1)), FitOptions()
    start = time.process_time()
    plain = plain_chain(counts, pairs)[None, PLAIN_STEPS // 2 :: 20]
    middle = time.process_time()
    ours = sample_posterior(counts, pairs, 0, chains=options.chains, steps=options.chain_steps, rng=rng).draws
    seconds = np.array([[middle - start], [time.process_time() - middle]])
    effective = [
        np.median([effective_sample_size(weight) for weight in np.moveaxis(draws, 2, 0)])
        for draws in (plain, ours)
    ]
    return np.asarray(
        np.column_stack([[PLAIN_STEPS, options.chains * options.chain_steps], effective]) / seconds
    )


def main() -> None:
    # In a worker, which has one thread. Idle BLAS threads spin, and would count as CPU time.
    worker = WorkerPool(1)
    print("| measure | result |\n|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        net = save_untrained_net(Path(folder) / "breakout.params")
        transforms: tuple[Transform, ...] = ("raw", "sigmoid")
        for transform in transforms:
            cost = worker.submit(dropout_cost, net, transform).result()
            print(f"| 100 dropout returns against one plain pass, {transform} | {cost:.2f}x |")
    plain, ours = worker.submit(mcmc_rates).result()
    worker.shutdown()
    for column, name in enumerate(("samples", "effective samples")):
        ratio = f"{ours[column] / plain[column]:.0f}x ({ours[column]:,.0f} against {plain[column]:,.1f})"
        print(f"| MCMC {name} a second, against a one-chain torch loop | {ratio} |")


if __name__ == "__main__":
    main()
