"""Scores the demo's teams and mixes some of them, so that the Teams page opens on results."""

from dataclasses import asdict, replace

from data.recipe.scratch import export_with_steps, scratch_workspace
from rollscope.files import DEMO_FOLDER
from rollscope.teams.api import start_crossplay, start_team_evaluation, stored_scores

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
        host, guest = matrix.worst_mix()
        mix = matrix.cell(host, guest)
        opening = [(team, team.seed_of("median")) for team in map(scores.best_team, scores.tasks)]
        opening += [(lineup, mix.seed_of("median")) for lineup in (mix, matrix.cell(host, host))]
        kept = [
            (record, workspace.episodes.episodes(record.key, range(seed, seed + 1)))
            for lineup, seed in opening
            for record in lineup.records()
            if seed in record.seeds
        ]
        jobs = [
            replace(
                job, result={"scores": {one: asdict(stored_scores(one)) for one in job.request["rollouts"]}}
            )
            for job in (mixing.record(), scoring.record())
        ]
        records = [workspace.rollouts.get(name) for job in jobs for name in job.request["rollouts"]]
    export_with_steps(BUNDLE, jobs, records, kept)
    for empty in {record.id for record in records} - {record.id for record, _ in kept}:
        (BUNDLE / f"{empty}.npz").unlink()


if __name__ == "__main__":
    main()
