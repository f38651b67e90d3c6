from tests.promises.surface import RECORD, promised


def test_the_public_surface_is_the_recorded_one():
    recorded, present = set(RECORD.read_text(encoding="utf-8").splitlines()), set(promised())
    assert not recorded - present, "Programs rely on these. Keep them working."
    assert not present - recorded, "These would be promised for good. If so: python -m tests.promises.surface"
