"""The form that launches a rollout."""

from collections.abc import Sequence
from typing import Any

import streamlit as st

from rollscope.errors import UsageError
from rollscope.files import DEMO_FOLDER
from rollscope.formats.items import Item
from rollscope.library.api import env_choices
from rollscope.options import declared
from rollscope.rollout_options import AUTOMATIC, Overrides, ReadingOptions, RolloutOptions
from rollscope.rollouts.api import start_rollout_at_once, watch_folder
from rollscope.specs import ActionMode
from rollscope.ui.access import can_launch, typed_env
from rollscope.ui.jobs import let_results_arrive
from rollscope.ui.library import policy_and_folder_choices
from rollscope.ui.options import control, episode_inputs, option_named
from rollscope.ui.pickers import show_folded, tied
from rollscope.ui.selection import choose
from rollscope.ui.text import errors_shown, plain
from rollscope.workspace.cluster.choice import choice
from rollscope.workspace.home import open_workspace

_POLICIES = "policies"
_AS_TRAINED = "The one it was trained on"
_ACTIONS: dict[str, ActionMode | None] = {
    "Default": None,
    "Greedy": "greedy",
    "Sampled": "sample",
    "ε-greedy": "greedy",
}
_EXPORTS = ("onnx", "keras", "torch-export", "torchscript")
_OPEN_IN_AN_EXPORT = ("squash", "action_scale", "outputs", "pixels")
_OPTION_LABELS = {
    "linear": "None",
    "bounds": "To the env's bounds",
    "unscaled": "Unscaled",
    "twice": "By the bound, twice",
    "saved": "As saved",
    "logits": "Logits",
    "values": "Action values",
    "atoms": "C51 atoms, by action",
    "atoms_first": "C51 atoms, by atom",
    "quantiles": "Quantiles, by action",
    "quantiles_first": "Quantiles, by quantile",
    "beta_mean": "A Beta's mean",
    "beta_mode": "A Beta's mode",
    "before": "Before the activation",
    "after": "After the activation",
    "unit": "From 0 to 1",
    "bytes": "From 0 to 255",
}
_KEY = "cluster.in_use"
_HOW = (
    "To use a Dask cluster, start the dashboard with `rollscope open --cluster ADDRESS`. An address cannot "
    "be typed here, because a scheduler can run code on this computer."
)


def preselect(items: Sequence[Item]) -> None:
    """Fill the form with these checkpoints, from another page. A whole folder or run is one entry."""
    remaining, labels = {item.path for item in items}, []
    for label, sources in policy_and_folder_choices()[0].items():
        paths = {source.path for source in sources if isinstance(source, Item)}
        if paths and paths <= remaining:
            remaining -= paths
            labels.append(label)
    st.session_state[_POLICIES] = labels


@st.fragment
def launch_form() -> None:
    """Filling it in redraws nothing else."""
    choices, folders = policy_and_folder_choices()
    st.subheader("New rollout", anchor=False)
    labels = st.multiselect(
        "Policies",
        list(choices),
        key=_POLICIES,
        placeholder="Checkpoint, noop, random",
        select_all=False,
        wrap=True,
        persist_state="session",
    )
    sources = [source for label in labels for source in choices.get(label, ())]
    if labels:
        # Not sooner: starting workers would slow the first paint for someone who only came to look.
        open_workspace().runner.warm_up({one.format for one in sources if isinstance(one, Item)})
    env = _env_picker(next((source for source in sources if isinstance(source, Item)), None), bool(labels))
    sample = episode_inputs()
    actions = st.selectbox(
        "Actions",
        list(_ACTIONS),
        key="actions",
        persist_state="session",
        help="The default is greedy, and sampled on Atari.",
    )
    epsilon = (
        st.slider("ε", 0.0, 1.0, 0.1, 0.01, key="epsilon", persist_state="session")
        if actions == "ε-greedy"
        else 0.0
    )
    with st.expander("More options"):
        max_steps = control(option_named(RolloutOptions, "max_steps"), "max_steps")
        env_kwargs, mistake = None, None
        try:
            env_kwargs = control(option_named(Overrides, "env_kwargs"), "env_kwargs")
        except UsageError as error:
            mistake = error  # It is shown at launch, since this section may be closed.
        is_raw = st.checkbox(
            "Raw observations",
            key=tied("raw", labels, False),
            persist_state="session",
            help="Leave any normalisation statistics out.",
        )
        cluster_switch()
    folded = {"a step cap": max_steps, "env arguments": env_kwargs or mistake, "raw observations": is_raw}
    show_folded(name for name, value in folded.items() if value)
    formats = {one.format if isinstance(one, Item) else None for one in sources}
    is_bare = bool(formats) and formats <= {"state-dict", *_EXPORTS}
    reading = reading_inputs(labels, has_layers=not formats.isdisjoint(_EXPORTS)) if is_bare else {}

    folder = folders.get(labels[0]) if len(labels) == 1 else None
    if folder is not None and (folder == DEMO_FOLDER or not st.checkbox("Keep watching for new checkpoints")):
        folder = None

    if st.button("Launch", type="primary", icon=":material/rocket_launch:", width="stretch", key="launch"):
        with errors_shown(), st.spinner("Checking the policies…"):
            if mistake:
                raise mistake
            options = RolloutOptions(**sample, mode=_ACTIONS[actions], epsilon=epsilon, max_steps=max_steps)
            overrides = Overrides(
                env=typed_env(env),
                env_kwargs=env_kwargs or {},
                statistics="none" if is_raw else None,
                **reading,
            )
            if folder:
                job = watch_folder(folder, options=options, overrides=overrides)
            else:
                job = start_rollout_at_once(*sources, options=options, overrides=overrides)
            let_results_arrive(job.id)
            choose(job=job.id)
            st.rerun()


def _env_picker(item: Item | None, wanted: bool) -> str | None:
    # Listing envs imports every simulator, so it waits until there is a policy to list them for.
    fitting, others = _envs_for(item.path if item else None, item) if wanted else ([], [])
    labels = {_AS_TRAINED: None} | {f"{env} · fits": env for env in fitting} | {env: env for env in others}
    chosen = st.selectbox("Env", list(labels), key="env", persist_state="session", accept_new_options=True)
    return labels.get(chosen, chosen and chosen.removesuffix(" · fits"))


@st.cache_data(show_spinner=False, max_entries=256, ttl=600)
def _envs_for(path: str | None, _item: Item | None) -> tuple[list[str], list[str]]:
    return env_choices(_item)


def reading_inputs(policies: Sequence[str], *, has_layers: bool) -> dict[str, Any]:
    """Fields of `Overrides`. They are cleared when other policies are chosen."""
    parts: dict[str, Any] = {}
    with st.expander("How the weights are read"):
        for one in declared(ReadingOptions):
            if has_layers and one.name not in _OPEN_IN_AN_EXPORT:
                continue
            names = {choice: _OPTION_LABELS.get(choice, choice) for choice in one.choices} or None
            parts[one.name] = control(one, tied(one.name, policies, None if names else ""), names=names)
        if st.checkbox("Forget the reading picked earlier", key=tied("forget_reading", policies, False)):
            parts["reading"] = AUTOMATIC
    given = {part: value for part, value in parts.items() if value is not None}
    show_folded(f"{part.replace('_', ' ')} {value}" for part, value in given.items())
    return given


def cluster_switch() -> None:
    if not can_launch():
        return
    if choice.offered is None:
        st.toggle("Run on a cluster", key="cluster.none", disabled=True, help=_HOW)
        return
    # The setting belongs to the server, so another tab may have changed it.
    st.session_state[_KEY] = choice.in_use
    st.toggle(
        "Run on the cluster",
        key=_KEY,
        on_change=lambda: setattr(choice, "in_use", st.session_state[_KEY]),
        help=f"New jobs, from every tab, send their episodes to {plain(choice.offered)}. Films stay here.",
    )
