"""The inputs that every form for running episodes has."""

from typing import Any

import streamlit as st


def episode_inputs(key_prefix: str = "") -> dict[str, Any]:
    left, right = st.columns(2)
    return {
        "episodes": left.number_input("Episodes", value=20, step=10, key=f"{key_prefix}episodes"),
        "seed": right.number_input(
            "Seed", value=0, key=f"{key_prefix}seed", help="Episode i starts from seed + i."
        ),
    }
