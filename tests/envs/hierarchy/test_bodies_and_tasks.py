import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from hypothesis import given
from hypothesis import strategies as st

import rollscope.envs.registration  # noqa: F401
from rollscope.envs.hierarchy.ant import Ant
from rollscope.envs.hierarchy.maze import U_MAZE, Maze, MazeLayout
from rollscope.envs.hierarchy.planar import Car, PointMass, push_out_of_walls
from rollscope.envs.hierarchy.protocol import NO_WALLS
from rollscope.envs.hierarchy.waypoints import Waypoints
from rollscope.errors import UsageError

ON = np.ones(1, dtype=bool)
BODIES, TASKS = ("Point", "Car", "Ant"), ("Waypoints", "Maze")
ENV_IDS = [
    *(f"{body}_{view}" for body in BODIES for view in ("Low", "Discriminator")),
    *(
        f"{body}{task}_{view}"
        for body in BODIES
        for task in TASKS
        for view in ("Full", "High", "LowFinetune")
    ),
]


def placed(body_class, walls=NO_WALLS):
    body = body_class(1, walls)
    body.place(0, np.zeros(2), np.random.default_rng(0))
    return body


@pytest.mark.filterwarnings("ignore:.*(infinity|symmetric and normalized)")
@pytest.mark.parametrize("name", ENV_IDS)
def test_every_view_passes_gymnasiums_checker(name):
    check_env(gym.make(f"rollscope/{name}-v0").unwrapped, skip_render_check=not name.endswith("Full"))


def test_point_mass_closes_a_quarter_of_the_gap_to_its_top_speed_each_step():
    body = placed(PointMass)
    for _ in range(2):
        body.step(np.array([[1.0, 0.0]]), ON)
    assert body.positions[0] == pytest.approx([(1 + 1.75) * 0.05, 0])


def test_car_cannot_move_sideways_and_turns_on_its_circle():
    body = placed(Car)
    body.step(np.array([[0.0, 1.0]]), ON)
    assert not body.positions.any()
    path = []
    for _ in range(200):
        body.step(np.array([[1.0, 1.0]]), ON)
        path.append(body.positions[0].copy())
    assert np.ptp(path[100:], axis=0) == pytest.approx([2 * Car.turning_radius] * 2, rel=0.01)


@pytest.mark.parametrize("body_class", [PointMass, Car])
def test_no_planar_body_gets_into_a_wall(body_class):
    maze, rng = Maze(30), np.random.default_rng(0)
    body = body_class(30, maze.walls)
    for row in range(30):
        body.place(row, maze.reset(row, rng), rng)
    nearest = np.inf
    for _ in range(20):
        actions = np.sign(rng.normal(size=(30, 2))) * [1, rng.random()]
        for _ in range(40):
            body.step(actions, np.ones(30, dtype=bool))
            centres = body.positions[:, None]
            gaps = np.linalg.norm(centres - centres.clip(maze.walls[:, :2], maze.walls[:, 2:]), axis=2)
            nearest = min(nearest, gaps.min())
    assert nearest == pytest.approx(body.radius, abs=1e-6)


def test_two_walls_in_line_push_only_once():
    positions = np.array([[0.0, 0.5]])
    push_out_of_walls(positions, 1.0, np.array([[-5, -1, 0, 0], [0, -1, 5, 0]]))
    assert positions[0] == pytest.approx([0, 1])


def test_a_wall_stops_the_ant():
    def distance_thrown(walls):
        ant = placed(Ant, walls)
        for _ in range(20):
            ant._simulation[2][0].qvel[0] = 4
            ant.step(np.zeros((1, 8)), ON)
        return ant.positions[0, 0]

    assert distance_thrown(np.array([[1.5, -9, 9, 9]])) < 1.5 < distance_thrown(NO_WALLS)


def test_an_ant_on_its_back_has_fallen_although_its_height_is_healthy():
    ant = placed(Ant)
    ant._simulation[2][0].qpos[3:7] = (0, 1, 0, 0)
    ant.step(np.zeros((1, 8)), ON)
    assert 0.2 < ant.postures()[0, 0] < 1 and ant.fallen[0]


def test_the_ants_drawn_feet_are_where_mujoco_has_them():
    ant = placed(Ant)
    mujoco, model, (data,) = ant._simulation
    data.qpos[3:7] = (1, 0, 0, 0)
    data.qpos[7::2] = (0.3, -0.4, 0.1, 0.5)
    mujoco.mj_kinematics(model, data)
    shins = [data.geom(f"{name}_ankle_geom") for name in ("left", "right", "third", "fourth")]
    feet = [2 * shin.xpos[:2] - data.xpos[model.geom_bodyid[shin.id]][:2] for shin in shins]
    assert [points[-1] for points, _ in ant.outline(data.qpos[2:])[1:]] == pytest.approx(np.array(feet))


def test_every_body_meets_the_same_start_and_target():
    starts = [gym.make(f"rollscope/{body}Waypoints_Full-v0").reset(seed=5)[0][-4:] for body in BODIES]
    assert starts[0].any() and np.array_equal(starts[0], starts[1]) and np.array_equal(starts[0], starts[2])


def test_waypoints_pay_by_distance_and_succeed_by_count():
    task = Waypoints(1, sample_goals=False, targets_to_succeed=2)
    task.reset(0, np.random.default_rng(0))
    outcomes = [task.step(np.array([place]), ON) for place in ([3, 4], [5.6, 0], [0, 5.4], [0, 6])]
    assert [outcome.rewards[0] for outcome in outcomes] == pytest.approx([-0.5, 100, -0.06, 100])
    assert [outcome.success[0] for outcome in outcomes] == [False, False, False, True]
    assert not any(outcome.terminated[0] for outcome in outcomes)


def test_the_u_maze_has_seven_cells_8_wide_and_ends_in_the_far_one():
    maze = Maze(1)
    starts = np.array([maze.reset(0, np.random.default_rng(seed)) for seed in range(50)])
    assert len(MazeLayout.parse(U_MAZE).reachable) == 7
    assert [-4, 4, 12, 12] in maze.walls.tolist()
    assert 1.5 < np.abs(starts).max() <= 2
    assert [maze.step(np.array([[x, 16]]), ON).rewards[0] for x in (4.1, 3.9)] == [0, 1000]


def test_sampled_goals_cover_every_cell_but_the_start():
    maze, rng, goals = Maze(1, sample_goals=True), np.random.default_rng(0), set()
    for _ in range(100):
        maze.reset(0, rng)
        goals.add(tuple(maze.targets[0] / 8))
    assert goals == set(MazeLayout.parse(U_MAZE).reachable[1:])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("S#G", "no route"),
        ("S#/#G", "no route"),
        ("S..", "one S and one G"),
        ("", "one S and one G"),
        ("S.G/..", "differ in length"),
        ("S?G", "'\\?'"),
        ("S" + "." * 50 + "G", "at most 40"),
    ],
)
def test_a_bad_maze_is_named(text, cause):
    with pytest.raises(UsageError, match=cause):
        MazeLayout.parse(text)


@given(st.lists(st.sampled_from("..#"), min_size=10, max_size=10), st.integers(0, 10), st.integers(0, 11))
def test_walls_cover_exactly_the_cells_that_cannot_be_reached(marks, start, goal):
    marks.insert(start, "S")
    marks.insert(goal, "G")
    try:
        layout = MazeLayout.parse("\n".join("".join(marks[row : row + 4]) for row in (0, 4, 8)))
    except UsageError as error:
        assert "no route" in str(error)
        return
    walls = layout.walls()
    for x, y in layout.reachable:
        for cell in ((x, y), (x + 1, y), (x - 1, y), (x, y + 1), (x, y - 1)):
            centre = 8 * np.array(cell)
            inside = ((walls[:, :2] < centre) & (centre < walls[:, 2:])).all(axis=1).any()
            assert inside == (cell not in layout.reachable)
