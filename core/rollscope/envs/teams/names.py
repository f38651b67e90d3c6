"""What team envs are called. Importing this is cheap: a scan uses it."""

FOOTBALL = "3v2football"
TASK_IDS = {
    "spread": "rollscope/Spread-v0",
    "bounce": "rollscope/Bounce-v0",
    "compromise": "rollscope/Compromise-v0",
    "chase": "rollscope/Chase-v0",
    "gather": "rollscope/Gather-v0",
    "intersection": "rollscope/Intersection-v0",
    "imitation": "rollscope/Imitation-v0",
    FOOTBALL: "rollscope/Football3v2-v0",
}
_TASKS = {name: task for task, env_id in TASK_IDS.items() for name in (task, env_id.lower())}


def own_task(name: str) -> str | None:
    """The short name of one of Rollscope's tasks, given that or its env id in any case."""
    return _TASKS.get(name.strip().lower())
