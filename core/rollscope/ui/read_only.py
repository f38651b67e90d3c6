"""What an empty page says to someone who cannot act on its advice."""

from rollscope.ui.access import can_launch


def advice(what_to_do: str = "") -> str:
    return what_to_do if can_launch() else "This dashboard is read-only, so it shows only what is stored."
