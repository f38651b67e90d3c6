"""Generating demonstrations from the page. It writes into the workspace, and runs no launcher."""

from collections.abc import Sequence
from pathlib import Path

import streamlit as st

from rollscope.demos.api import file_name_for, new_set_path, start_generation
from rollscope.demos.options import BOT, GenerationOptions
from rollscope.errors import UsageError
from rollscope.formats.items import Item
from rollscope.library.api import env_choices
from rollscope.ui.library import policy_choices
from rollscope.ui.options import control, option_named
from rollscope.ui.text import errors_shown, show_error
from rollscope.workspace.home import open_workspace
from rollscope.workspace.job_store import JobRecord

_JOB = "demos.job"
_THE_BOT, _AS_TRAINED, _FIRST_LEVEL = "The BabyAI bot", "The one it was trained on", "BabyAI-GoToObj-v0"
_ALL, _SUCCESSES, _ABOVE = "All episodes", "Successes only", "Above a return"


def generation_form() -> None:
    # Listing envs imports every simulator, so it waits until the form is opened.
    form = st.expander("Generate a set", key="generating", on_change="rerun")
    if form.open:
        with form:
            _show_form()


def finished_here(jobs: Sequence[JobRecord]) -> Path | None:
    """The set that this tab asked for, once, when it is ready. A failure is shown until the next try."""
    job = next((job for job in jobs if job.id == st.session_state.get(_JOB)), None)
    if job is None or job.state == "running":
        return None
    if job.state != "done":
        show_error(job.error or f"{job.title} was {job.state}. Generate it again to carry on from there.")
        return None
    del st.session_state[_JOB]
    return Path(job.result["path"])


def show_rate(job: JobRecord) -> None:
    latest = open_workspace().jobs.latest_metrics(job.id)
    if latest and job.seconds_left:
        speed = (job.total - job.done) / job.seconds_left
        lengths = "mean length {mean_length:.1f}, longest {longest:.0f} · {dropped:.0f} dropped"
        st.caption(f"{speed:.3g} demos a second · {lengths.format(**latest)}")


def _show_form() -> None:
    choices: dict[str, Sequence[Item | str]] = {_THE_BOT: [BOT], **policy_choices()}
    models = choices[st.selectbox("Policy", list(choices), key="demos.policy")]
    is_trained, envs = isinstance(models[0], Item), _envs()
    if babyai := models == [BOT]:
        envs = sorted((env for env in envs if env.startswith("BabyAI-")), key=lambda env: env != _FIRST_LEVEL)
    env = st.selectbox("Env", [_AS_TRAINED, *envs] if is_trained else envs, key="demos.generated_env")
    left, right = st.columns(2)
    with left:
        episodes = _count("episodes", 1000 if babyai else 20)
        seed = _count("seed", 1 if babyai else 0)
    with right:
        valid = _count("valid_episodes", 200 if babyai else 0)
    noise = right.text_input("ε", "0", key="demos.noise", help="One noise level, or a ladder: 0 0.25 0.5")
    keep = st.selectbox("Keep", [_ALL, _SUCCESSES, _ABOVE], index=int(babyai))
    above = st.number_input("Return to beat", value=0.0) if keep == _ABOVE else None
    trained_on = models[0].env if isinstance(models[0], Item) else None
    name = st.text_input("Name", file_name_for((trained_on if env == _AS_TRAINED else env) or "my"))
    icon = ":material/rocket_launch:"
    if st.button("Generate", type="primary", icon=icon, width="stretch", key="generate"):
        with errors_shown():
            with st.spinner("Checking the policy…"):
                options = GenerationOptions(
                    env=None if env == _AS_TRAINED else env,
                    episodes=episodes,
                    valid_episodes=valid,
                    seed=seed,
                    epsilons=tuple(_levels(noise)),
                    keep="successes" if keep == _SUCCESSES else "all",
                    above=above,
                )
                st.session_state[_JOB] = start_generation(models, new_set_path(name), options).id
            st.rerun()


def _count(name: str, start: int) -> int:
    return int(control(option_named(GenerationOptions, name), f"demos.{name}.{start}", start))


@st.cache_data(show_spinner="Listing envs…", ttl=600)
def _envs() -> list[str]:
    return env_choices(None)[1]


def _levels(text: str) -> list[float]:
    try:
        return [float(word) for word in text.replace(",", " ").split()] or [0.0]
    except ValueError:
        raise UsageError(f"ε is '{text}'. Give numbers from 0 to 1, such as 0 0.25 0.5.") from None
