"""The switch at the top of the Rollouts page, and the table of its views. Each leads with its own answer."""

from collections.abc import Callable

from rollscope.rollouts.results import Rollouts
from rollscope.ui.pickers import switch
from rollscope.ui.rollouts import changes, failures, scores, stress
from rollscope.ui.rollouts.playing import ABOUT, Watching, watching
from rollscope.ui.selection import among
from rollscope.ui.text import errors_shown

# A view is given one env's rollouts. Its own choices are `of=RESULTS`, and `playing` plays its episodes.
VIEWS: dict[str, Callable[[Rollouts, Watching], None]] = {
    "Scores": scores.show,
    "How it fails": failures.show,
    "What breaks it": stress.show,
    "What changed": changes.show,
}


def show_view(results: Rollouts, *, arriving: bool) -> None:
    first = next(iter(VIEWS))
    title = among(ABOUT, VIEWS, first)
    current = watching(results, arriving=arriving, follows_film=title == first)
    switch("View", VIEWS, ABOUT, along={"policy": current.policy.id})
    with errors_shown():
        VIEWS[title](results, current)
