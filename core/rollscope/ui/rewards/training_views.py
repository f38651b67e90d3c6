"""Whether an agent games the reward, and how the reward itself was learned."""

import shlex
from functools import partial
from pathlib import Path

import streamlit as st

from rollscope.files import short_path
from rollscope.rewards import views
from rollscope.rewards.views import training
from rollscope.ui.charts import show_chart, take_click
from rollscope.ui.library import library
from rollscope.ui.rewards.auditing import audit_of, show_remarks
from rollscope.ui.rewards.choices import Choices
from rollscope.ui.rewards.layout import lead, play
from rollscope.ui.selection import say_if_gone, tied, tied_parameter
from rollscope.ui.tables import show_table
from rollscope.ui.text import plain, show_notes
from rollscope.ui.train.links import train_button
from rollscope.wording import listed


def gamed(choices: Choices) -> None:
    reward = choices.reward.model
    runs = [group for group in choices.picked if group.is_run] or [
        group for group in choices.groups if group.is_run and group.trained_on == reward.content
    ]
    if not runs:
        lead(
            f"No agent that was trained on {reward.name} has had its checkpoints rolled out yet.",
            "Do that as below, or pick any run under Episodes.",
        )
        source = shlex.quote(short_path(reward.source) if reward.spec else reward.name)
        commands = [
            f"rollscope train ppo --env {shlex.quote(reward.env or 'ENV')} --reward {source} --out agents",
            "rollscope rollout agents",
        ]
        st.code("\n".join(commands), "bash", wrap_lines=True)
        if reward.spec and reward.env:
            train_button("Train PPO on it", "train", "ppo", env=reward.env, reward=short_path(reward.source))
        return
    run, labels = runs[0], [group.label for group in runs]
    if len(runs) > 1:
        say_if_gone(key := tied("run", choices.source, labels[0]), labels, "run")
        run = runs[labels.index(st.sidebar.selectbox("Run", labels, key=key, bind="query-params"))]
    tied_parameter("step", run.label)
    audit = audit_of(choices, [run])
    found = audit.details.gaming
    if clicked := take_click("gaming"):
        st.query_params["step"] = str(found.steps[min(int(clicked[0]), len(found.steps) - 1)])
    steps = [str(step) for step in found.steps]
    checkpoint = steps.index(step) if (step := st.query_params.get("step")) in steps else None
    trained = "was" if run.trained_on == reward.content else "was not"
    detail = f"{run.label}, which {trained} trained on this reward. Click a mean to watch it."
    lead(audit.headline("gaming"), detail, partial(views.verdict, audit, "gaming"))
    chart, player = st.columns([9, 11], gap="medium")
    with chart:
        show_chart(audit.plot("gaming"), "gaming", partial(views.gaming_chart, audit))
    with player:
        play(audit, audit.details.before_and_after(checkpoint), says=audit.headline("gaming"))
    show_remarks(audit, warnings=False)


def how_it_learned(choices: Choices) -> None:
    reward, record = choices.reward, choices.reward.model.record
    if record is None or not record.history:
        tables = [Path(item.path) for item in library("noise-table") if item.env and item.env == reward.env]
        lead(reward.headline(), "This is the published return against noise for its game." if tables else "")
        for table in tables[:1]:
            view = partial(training, reward, "noise", table)
            show_chart(reward.plot("noise", table=table), "noise", view, clickable=False)
            st.caption(plain(table.name))
        return
    sources = listed(record.sources.values(), most=4)
    lead(reward.headline(), f"Learned from {sources}.", partial(training, reward, "verdict"))
    if any(record.returns_by_noise.values()):
        noise, curves = st.columns(2, gap="medium")
        with noise:
            show_chart(reward.plot("noise"), "noise", partial(training, reward, "noise"), clickable=False)
            st.caption(
                "The fit saw only the noise levels. These true returns check that more noise was worse."
            )
    else:
        curves = st.container()
    with curves:
        show_chart(reward.plot(), "curves", partial(training, reward, "training"), clickable=False)
    if record.diagnostics:
        show_table(reward.to_frame("chains"), "chains", partial(training, reward, "chains"))
    show_notes(reward.notes)
