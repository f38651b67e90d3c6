from types import SimpleNamespace

import IPython
import IPython.display
import pandas as pd
import pytest

from rollscope import progress
from rollscope.errors import UsageError
from rollscope.views.display import Displayed


class Unplottable(Displayed):
    notes = ("<i>capped</i>",)

    def headline(self):
        return "<script>x</script> leads"

    def to_frame(self):
        return pd.DataFrame({"return": [1.0]})

    def plot(self):
        raise UsageError("Two envs.")


@pytest.fixture
def cell(monkeypatch):
    """What a notebook's cell would be sent."""
    sent = []
    monkeypatch.setattr(IPython, "get_ipython", lambda: SimpleNamespace(kernel=object()))
    monkeypatch.setattr(IPython.display, "display", lambda *parts, raw=False: sent.extend(parts))
    handle = SimpleNamespace(
        display=lambda one: sent.append(one.data), update=lambda one: sent.append(one.data)
    )
    monkeypatch.setattr(IPython.display, "DisplayHandle", lambda: handle)
    return sent


def test_names_stay_text_and_a_table_stands_in_for_a_chart(cell):
    Unplottable()._ipython_display_()
    words, table = cell
    assert "&lt;script&gt;x" in words["text/html"] and "&lt;i&gt;capped" in words["text/html"]
    assert table["return"].tolist() == [1.0]


def test_a_long_call_draws_a_bar_and_clears_it_and_a_quick_one_draws_none(cell, monkeypatch):
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 1000)
    with progress.shown(None, "quick") as report:
        report(1, 2)
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0)
    with progress.shown(None, "<b>") as report:
        report(3, 1000)
    assert cell == ['<progress value="3" max="1000"></progress> &lt;b&gt;: 3 of 1,000', ""]
