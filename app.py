"""The dashboard: configuration and navigation."""

from pathlib import Path

import streamlit as st

from rollscope.ui import server
from rollscope.ui.routes import ROUTES
from rollscope.ui.selection import follow_link
from rollscope.ui.style import apply_style

FOLDER = Path(__file__).parent
PAGES = {
    "library": ":material/folder_open:",
    "rollouts": ":material/play_circle:",
    "rewards": ":material/target:",
    "hierarchy": ":material/account_tree:",
    "seeds": ":material/leaderboard:",
    "demos": ":material/school:",
    "teams": ":material/groups:",
    "train": ":material/fitness_center:",
    "report": ":material/slideshow:",
}


def main() -> None:
    apply_style()
    pages = {
        name: st.Page(FOLDER / "pages" / f"{name}.py", title=name.title(), icon=icon, url_path=name)
        for name, icon in PAGES.items()
    }
    # Streamlit's default page has no address of its own, so the default only forwards.
    home = st.Page(
        lambda: st.switch_page(pages[server.start_page()]),
        title="Rollscope",
        default=True,
        visibility="hidden",
    )
    server.wait_until_prepared()
    page = st.navigation([home, *pages.values()], position="top")
    follow_link()
    page.run()


app = st.App(
    main,
    routes=[server.HOME, *ROUTES],
    middleware=server.MIDDLEWARE,
    lifespan=server.lifespan,
    on_script_error=server.explain_error,
)
