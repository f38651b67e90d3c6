import numpy as np


def assert_identical(ours, reference, *, reward_tolerance=0):
    """Two lists of episodes, bit for bit."""
    assert len(ours) == len(reference) > 0
    for one, other in zip(ours, reference, strict=True):
        for name in ("seed", "length", "terminated", "truncated", "capped", "success", "final_value"):
            assert getattr(one, name) == getattr(other, name), name
        for name in ("actions", "observations", "poses"):
            np.testing.assert_array_equal(getattr(one, name), getattr(other, name), name, strict=True)
        np.testing.assert_allclose(one.rewards, other.rewards, rtol=reward_tolerance, strict=True)
        assert list(one.info) == list(other.info)
        for name, values in one.info.items():
            np.testing.assert_allclose(values, other.info[name], reward_tolerance, err_msg=name, strict=True)
        assert one.signals.keys() == other.signals.keys()
        for name, values in one.signals.items():
            np.testing.assert_array_equal(values, other.signals[name], name, strict=True)
