"""The dashboard: configuration and navigation."""

from pathlib import Path

import streamlit as st

from rollscope.ui import server
from rollscope.workspace.home import open_workspace

FOLDER = Path(__file__).parent
PAGES = {
    "library": ":material/folder_open:",
    "rollouts": ":material/play_circle:",
    "rewards": ":material/target:",
    "hierarchy": ":material/account_tree:",
    "seeds": ":material/leaderboard:",
}


def main() -> None:
    st.set_page_config(
        page_title="Rollscope", page_icon=server.ICON, layout="wide", initial_sidebar_state=300
    )
    st.logo(server.LOGO, icon_image=server.ICON, size="large")
    server.apply_style()
    pages = [
        st.Page(file, title=name.title(), icon=icon, url_path=name, default=name == server.start_page())
        for name, icon in PAGES.items()
        if (file := FOLDER / "pages" / f"{name}.py").exists()
    ]
    st.navigation(pages, position="top").run()
    # After the page, so that the first paint does not compete with the workers for the CPU.
    open_workspace().runner.warm_up()


app = st.App(main, routes=server.ROUTES, lifespan=server.lifespan, on_script_error=server.explain_error)
