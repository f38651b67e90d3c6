"""A fixture for tests that play a user with code of their own."""

import sys
import textwrap
import uuid

import gymnasium as gym
import pytest

from rollscope import user_code


@pytest.fixture
def own_module(tmp_path, monkeypatch):
    """Writes a module and gives its name. Whatever it registers or makes trusted is undone afterwards."""
    monkeypatch.setattr(user_code, "_source_hashes", {})
    monkeypatch.syspath_prepend(tmp_path)
    names = []

    def write(source, *, trust=True):
        names.append(name := f"own_{uuid.uuid4().hex[:8]}")
        (tmp_path / f"{name}.py").write_text(textwrap.dedent(source))
        sys.path_importer_cache.pop(str(tmp_path), None)
        if trust:
            user_code.import_modules([name])
        return name

    yield write
    for env_id, registration in list(gym.registry.items()):
        if getattr(registration.entry_point, "__module__", None) in names:
            del gym.registry[env_id]
    for name in names:
        sys.modules.pop(name, None)
