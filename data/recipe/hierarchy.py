"""Trains the demo's levels, composes them for the Hierarchy page, and films the README's Ant."""

from data.recipe import hierarchy_levels
from data.recipe.scratch import export_with_steps, scratch_workspace
from rollscope.files import APP_FOLDER, DEMO_FOLDER
from rollscope.hierarchy.api import compose, start_sweep, start_transfer_comparison

BUNDLE = DEMO_FOLDER / "results" / "hierarchy"
FILM = APP_FOLDER / "docs" / "images" / "ant-maze.gif"
EPISODES = 100


def make_bundle() -> None:
    """Every score ships, but the steps of only the episode that each cell opens on."""
    with scratch_workspace() as workspace:
        sweeps = [
            *(
                start_transfer_comparison("demo/hierarchy", body=body, episodes=EPISODES, diagnose=True)
                for body in ("ant", "car")
            ),
            start_sweep("demo/hierarchy/low", "demo/hierarchy/high", episodes=EPISODES, diagnose=True),
        ]
        opening = {cell.scored[0].rollout for sweep in sweeps for cell in sweep.wait().cells}
        jobs = [sweep.record() for sweep in sweeps]
        records = {name: workspace.rollouts.get(name) for job in jobs for name in job.request["rollouts"]}
        opened = [records[str(name)] for name in opening]
        kept = [(record, workspace.episodes.episodes(record.key, range(1))) for record in opened]

    export_with_steps(BUNDLE, jobs, records.values(), kept)


def make_film() -> None:
    with scratch_workspace():
        sweep = compose("demo/hierarchy/low/ant-low_s0", "demo/hierarchy/high/point-maze-high_s0", episodes=1)
        sweep.save_film(FILM, overwrite=True)


def main() -> None:
    hierarchy_levels.main()
    if not BUNDLE.exists():
        make_bundle()
    if not FILM.exists():
        make_film()


if __name__ == "__main__":
    main()
