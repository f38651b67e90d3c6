"""Learn a reward, see whether it deserves trust, and watch where it goes wrong."""

from collections.abc import Callable
from contextlib import suppress

import streamlit as st

from rollscope.rewards.api.models import REWARD_JOBS
from rollscope.ui.access import advice
from rollscope.ui.jobs import job_panel
from rollscope.ui.pickers import switch
from rollscope.ui.rewards import views
from rollscope.ui.rewards.auditing import NotScoredError, lead, reserve_lead
from rollscope.ui.rewards.certainty_view import how_sure
from rollscope.ui.rewards.choices import Choices, choose_reward
from rollscope.ui.rewards.fit_form import fit_button, follow_fit, show_live_curves
from rollscope.ui.text import errors_shown

# Each view, and the demo's reward that shows it best.
VIEWS: dict[str, tuple[Callable[[Choices], None], str]] = {
    "Against the truth": (views.predicted_against_true, "pendulum-trex"),
    "Only length?": (views.length, "cartpole-trex"),
    "Disagreements": (views.disagreements, "acrobot-trex"),
    "How sure?": (how_sure, "pendulum-brex"),
    "Against others": (views.against_others, "pendulum-trex"),
    "Gamed?": (views.gamed, "acrobot-trex"),
    "Its training": (views.how_it_learned, "pendulum-drex"),
}

reserve_lead()
show, demo_example = VIEWS[switch("View", VIEWS, "view")]
follow_fit(job_panel(*REWARD_JOBS, extra=show_live_curves))

choices = None
fitting = st.sidebar.container()
with errors_shown(), suppress(NotScoredError):
    with st.sidebar:
        choices = choose_reward(demo_example)
    if choices is not None:
        show(choices)
    elif show is how_sure:
        how_sure(None)
    else:
        lead(
            "No rewards yet.",
            advice("Learn one from your rollouts in the sidebar, or add a folder of them in the Library."),
        )
with fitting:
    fit_button(choices.episodes if choices else ())
