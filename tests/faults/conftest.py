import pytest

import rollscope
from tests.faults.processes import OWN


@pytest.fixture(scope="session")
def unbroken(shared_home):
    """The returns of a random policy on Dice, and so on its subclasses, from a job that nothing disturbed."""
    return rollscope.roll_out("random", env="Dice-v0", episodes=400, **OWN)[0].returns
