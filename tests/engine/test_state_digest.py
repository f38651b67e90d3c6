import itertools
import random
import sys
import threading
from collections import Counter, defaultdict, deque
from functools import cache
from types import ModuleType

import numpy as np
import pytest
from gymnasium.utils import EzPickle

from rollscope.engine.shared_state import state_digest


class Hidden(EzPickle):
    def __init__(self):
        super().__init__()
        self.level, self.me = 0, self


class Slotted:
    __slots__ = ("level",)

    def __init__(self):
        self.level = 0


def closure():
    level = 0

    def bump():
        nonlocal level
        level += 1

    return bump


def new_class():
    return type("Env", (), {"level": 0, "__module__": __name__})


def raise_level(holder):
    holder.level += 1


def digest(value):
    return state_digest(value, {__name__})


@pytest.mark.parametrize(
    ("make", "change"),
    [
        (Hidden, raise_level),
        (Slotted, raise_level),
        (new_class, raise_level),
        (closure, lambda bump: bump()),
        (lambda: np.zeros(2000), lambda array: array.put(1000, 1)),
        (lambda: np.random.default_rng(0), lambda rng: rng.random()),
        (lambda: np.random.RandomState(0), lambda rng: rng.random()),
        (lambda: random.Random(0).random, lambda draw: draw()),
        (lambda: iter([1, 2]), next),
        (lambda: deque([1], 1), lambda recent: recent.append(2)),
        (lambda: defaultdict(int), lambda counts: counts[0]),
        (Counter, lambda counts: counts.update("a")),
        (set, lambda visited: visited.add((1, 2))),
    ],
)
def test_equal_objects_agree_until_one_changes(make, change):
    first, second = make(), make()
    assert digest(first) is not None and digest(first) == digest(second)
    change(second)
    assert digest(first) != digest(second)


def test_an_endless_iterator_is_never_taken_for_unchanged():
    levels = itertools.count()
    before = digest(levels)
    next(levels)
    assert before is None or digest(levels) != before


def test_state_that_is_out_of_sight_gives_no_digest():
    singleton = cache(list)
    singleton()
    generator = (level for level in range(3))
    for value in (generator, threading.Lock(), singleton, ModuleType("pybullet"), [0] * 200_000):
        assert digest([value]) is None
    assert digest([np, sys, random.random]) is not None
