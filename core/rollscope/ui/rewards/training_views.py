"""Whether an agent games the reward, and how the reward itself was learned."""

import shlex
from pathlib import Path

import streamlit as st

from rollscope.api.reward_audits import gaming_headline
from rollscope.api.reward_fits import fit_headline
from rollscope.api.reward_library import by_name
from rollscope.figures.reward_training import learning_curves, predicted_and_true, return_against_noise
from rollscope.files import short_path
from rollscope.formats.reward_files.noise_tables import read_noise_table
from rollscope.ui.charts import show_chart, take_click
from rollscope.ui.library import library
from rollscope.ui.rewards.auditing import audit_of, show_remarks
from rollscope.ui.rewards.choices import Choices
from rollscope.ui.rewards.layout import lead, show_table
from rollscope.ui.rewards.watching import play
from rollscope.ui.text import plain, show_notes


def gamed(choices: Choices) -> None:
    reward = choices.reward
    runs = [group for group in choices.picked if group.is_run] or [
        group for group in choices.groups if group.is_run and group.trained_on == reward.content
    ]
    if not runs:
        lead(
            f"No agent that was trained on {reward.name} has had its checkpoints rolled out yet.",
            "Do that as below, or pick any run under Episodes.",
        )
        source = shlex.quote(short_path(reward.spec.source) if reward.spec else reward.name)
        commands = [
            f"rollscope train ppo --env {shlex.quote(reward.env or 'ENV')} --reward {source} --out agents",
            "rollscope rollout agents",
        ]
        st.code("\n".join(commands), "bash", wrap_lines=True)
        return
    with st.sidebar:
        labels = [group.label for group in runs]
        run = runs[
            labels.index(st.selectbox("Run", labels, key="run", bind="query-params")) if len(runs) > 1 else 0
        ]
    audit = audit_of(choices, [run])
    found = audit.gaming()
    early, late = found.parting or (0, len(found.steps) - 1)
    if clicked := take_click("gaming"):
        st.query_params["step"] = str(found.steps[min(int(clicked[0]), len(found.steps) - 1)])
    steps = [str(step) for step in found.steps]
    late = steps.index(step) if (step := st.query_params.get("step")) in steps else late
    trained = "was" if run.trained_on == reward.content else "was not"
    lead(
        gaming_headline(found, reward),
        f"{run.label}, which {trained} trained on this reward. "
        "Means with 95% intervals; click one to watch it.",
    )
    chart, player = st.columns([9, 11], gap="medium")
    with chart:
        show_chart(predicted_and_true(found, reward.transform), "gaming")
    with player:
        later = audit.median_of(found.checkpoints[late])
        earlier = audit.from_same_start(later, found.checkpoints[early])
        play(audit, list(dict.fromkeys([earlier, later])))
    show_remarks(audit, warnings=False)


def how_it_learned(choices: Choices) -> None:
    reward, record = choices.reward, choices.reward.record
    if record is None:
        tables = by_name([item for item in library("noise-table") if item.env == reward.env])
        lead(
            f"{reward.name} was not fitted here, so it has no training record.",
            "This is the published return against noise for its game." * bool(tables),
        )
        for name, item in list(tables.items())[:1]:
            show_chart(return_against_noise(read_noise_table(Path(item.path))), "noise", clickable=False)
            st.caption(plain(name))
        return
    names = list(record.sources.values())
    more = f" and {len(names) - 3} more" if len(names) > 3 else ""
    lead(fit_headline(reward), f"Learned from {', '.join(names[:3])}{more}.")
    if any(record.returns_by_noise.values()):
        noise, curves = st.columns(2, gap="medium")
        with noise:
            show_chart(return_against_noise(record.returns_by_noise), "noise", clickable=False)
            st.caption(
                "The fit saw only the noise levels. These true returns check that more noise was worse."
            )
    else:
        curves = st.container()
    with curves:
        show_chart(learning_curves(record.history), "curves", clickable=False)
    if found := record.diagnostics:
        row = {
            "Chains": f"{found['chains']:g}",
            "Acceptance rate": f"{found['acceptance_rate']:.0%}",
            "Worst R-hat": f"{found['r_hat']:.3f}",
            "Fewest effective samples": f"{found['effective_samples']:,.0f}",
        }
        show_table([row])
    show_notes(reward.notes)
