"""A user's module: a body and a task simple enough to work episodes out by hand."""

import numpy as np

from rollscope import Body, Task, TaskOutcome, register_body, register_task


class Slider(Body):
    """Moves by `gear` times its action at each step, and falls off beyond y = 5."""

    state_size = 0
    action_size = 2
    dt = 0.5
    k = 3

    def __init__(self, count, walls, gear=1.0):
        super().__init__(count, walls)
        self.gear = gear

    def place(self, row, position, rng):
        self.positions[row] = position
        self.fallen[row] = False

    def step(self, actions, active):
        self.positions += self.gear * actions * active[:, None]
        self.fallen = self.positions[:, 1] > 5

    def observe(self):
        return np.zeros((len(self.positions), 0))


class Drone(Slider):
    goal_size = 3


class Finish(Task):
    """Pays -1 a step from the origin, and 10 on reaching x = 7, which ends it."""

    body_steps = 30

    def reset(self, row, rng):
        self.targets[row] = (7, 0)
        return np.zeros(2)

    def step(self, positions, active):
        there = active & (positions[:, 0] >= 7)
        return TaskOutcome(np.where(there, 10.0, -1.0), there, there, there)


register_body("Slider", Slider)
register_body("drone", Drone)
register_task("finish", Finish)
