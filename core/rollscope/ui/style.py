"""The look that every page shares."""

from pathlib import Path

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

_FOLDER = Path(__file__).parent
# Pages are laid out for a laptop's screen. On a taller one, frames of these heights grow with it.
_LAPTOP_HEIGHT = 768
_GROWING_HEIGHTS = range(240, 521, 20)

_CSS = """
@media (min-width: 1800px) and (min-height: 900px) {
    html:root { font-size: 19px; }
    /* Type that is already in the twenties stays as it is. */
    :is(.js-plotly-plot, #js-plotly-tester) text:not([style*="font-size: 2"]) { font-size: 17px !important; }
}
[data-testid="stMainBlockContainer"] { padding: 4.1rem 2rem 2rem; }
/* Nine pages fit beside the sidebar at 1366 px once the menu takes no more than it needs. */
[data-testid="stToolbar"] > div > div:has(> [data-testid="stMainMenu"]) { min-width: 9.5rem; }
/* At 1280 px the last page's highlight reaches a little into the menu's room. */
[data-testid="stToolbar"] nav.rc-overflow { overflow: visible; }
[data-testid="stSidebarHeader"] { margin-bottom: 0; }
[data-testid="stSidebarUserContent"] [data-testid="stVerticalBlock"] { gap: 0.7rem; }
[data-testid="stLayoutWrapper"]:has(> [data-testid="stVerticalBlock"]:empty) { display: none; }
[data-testid="stSidebar"] [data-tag] { height: auto; }
[data-testid="stSidebar"] [data-tag] > span { white-space: normal; overflow-wrap: anywhere; }
/* The box would shrink on losing focus, and move the button that is being clicked. */
[data-testid="stSidebar"] [data-testid="stMultiSelectTagsContainer"]:has([data-tag]) input {
    position: static; flex: 1 1 1.5rem; width: 1.5rem; min-width: 1.5rem; height: 1.75rem;
}
/* A name that does not fit must not end in part of a number; and its list is wider than the sidebar. */
[data-testid="stSelectbox"] input { text-overflow: ellipsis; }
body:has(:is([class*="st-key-job"], [class*="st-key-training"], .st-key-policies, [class*="st-key-scored_on"])
    input[aria-expanded="true"])
    :is([data-testid="stSelectboxVirtualDropdown"], [data-testid="stMultiSelectDropdown"]) {
    min-width: 38rem;
}
[class*="st-key-frame-"] { overflow: visible; }
.rollscope-headline h1 {
    font-size: 1.4rem; font-weight: 600; line-height: 1.25; margin: 0; padding: 0; overflow-wrap: anywhere;
}
.rollscope-headline small { font-size: 1rem; font-weight: 400; white-space: nowrap; }
.rollscope-headline span { white-space: nowrap; }
.rollscope-headline p { margin: 0.2rem 0 0; opacity: 0.75; }
""" + "".join(
    f'[class*="st-key-frame-{height}-"], :has(> [class*="st-key-frame-{height}-"]) '
    f"{{ flex: none; height: max({height}px, {100 * height / _LAPTOP_HEIGHT:.1f}vh); }}"
    for height in _GROWING_HEIGHTS
)


def apply_style() -> None:
    icon = str(_FOLDER / "icon.svg")
    st.set_page_config(page_title="Rollscope", page_icon=icon, layout="wide", initial_sidebar_state=320)
    st.logo(str(_FOLDER / "logo.svg"), icon_image=icon, size="large")
    st.html(f"<style>{_CSS}{(_FOLDER / 'pins.css').read_text(encoding='utf-8')}</style>")


def growing_frame(key: str, height: int) -> DeltaGenerator:
    """A container about this high on a laptop, and higher on a projector. Fill it with `stretch`."""
    rounded = round(height / _GROWING_HEIGHTS.step) * _GROWING_HEIGHTS.step
    return st.container(key=f"frame-{rounded}-{key}", height=max(rounded, 40), border=False)
