"""Scores the demo's teams and mixes some of them, so that the Teams page opens on results."""

from dataclasses import replace

from data.recipe.scratch import scratch_workspace
from rollscope.api.team_crossplay import start_crossplay
from rollscope.api.team_evaluation import start_team_evaluation
from rollscope.api.team_lineups import stored_scores
from rollscope.files import DEMO_FOLDER
from rollscope.workspace.bundles import export_bundle
from rollscope.workspace.episode_store import EpisodeSummary
from rollscope.workspace.payloads import encode_episodes

BUNDLE = DEMO_FOLDER / "results" / "teams"
EPISODES = 100
MIXED = ("demo/teams/MADDPG_spread", "demo/teams/CoachMADDPG_spread")


def main() -> None:
    """Every score ships, but the steps of only the episodes that the page opens on."""
    if BUNDLE.exists():
        return
    with scratch_workspace() as workspace:
        mixing, scoring = (
            start_crossplay(*MIXED, episodes=EPISODES),
            start_team_evaluation("demo", episodes=EPISODES),
        )
        matrix, scores = mixing.wait(), scoring.wait()
        host, guest = matrix._worst_mix()
        mix = matrix._cell(host, guest)
        opening = [(team, team.seed_of("median")) for team in map(scores._best, scores.tasks)]
        opening += [(lineup, mix.seed_of("median")) for lineup in (mix, matrix._cell(host, host))]
        kept = [
            (record, workspace.episodes.episodes(record.key, range(seed, seed + 1)))
            for lineup, seed in opening
            for record in lineup.records()
            if seed in record.seeds
        ]
        jobs = [
            replace(job, result={"scores": {name: stored_scores(name) for name in job.request["rollouts"]}})
            for job in (mixing.status(), scoring.status())
        ]
        records = [workspace.rollouts.get(name) for job in jobs for name in job.request["rollouts"]]
    with scratch_workspace() as workspace:
        workspace.rollouts.save(records)
        for record, episodes in kept:
            assert record.spec is not None
            summaries = [EpisodeSummary.of(episode) for episode in episodes]
            workspace.episodes.add(record.key, encode_episodes(record.spec, episodes), summaries)
        for job in jobs:
            workspace.jobs.save(job)
        export_bundle(workspace, BUNDLE, [job.id for job in jobs])
    for empty in {record.id for record in records} - {record.id for record, _ in kept}:
        (BUNDLE / f"{empty}.npz").unlink()


if __name__ == "__main__":
    main()
