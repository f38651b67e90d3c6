"""What a level's files say about it, for the Library's detail view."""

from pathlib import Path

from rollscope.files import short_path
from rollscope.formats.hierarchy_runs import read_level
from rollscope.formats.hierarchy_runs.actors import describe_level
from rollscope.formats.plan import Fact


def level_facts(model: Path) -> list[Fact]:
    """Needs neither the level's body nor its task."""
    level = read_level(model)
    agent = describe_level(level)
    partners = {
        f"Its {role} level": short_path(path) + ("" if path.is_dir() else " (no longer there)")
        for role, path in level.partners.items()
    }
    stated = {
        "Role": level.role,
        "Method": level.method,
        "Trained on": level.env,
        "Body": level.body,
        **level.body_options,
        "Task": level.task,
        **level.task_options,
        "k": level.k,
        "Subgoal range": level.delta_max,
        **partners,
    }
    source = "level.json" if level.format == "rollscope" else "its params"
    spaces = zip(("Observations", "Actions"), agent.describe_spaces(), strict=True)
    known = {name: str(value) for name, value in stated.items() if value is not None}
    return [
        *(Fact(section="Env", name=name, value=value, source=source) for name, value in known.items()),
        *(Fact(section="Spaces", name=name, value=value, source=model.name) for name, value in spaces),
        *agent.facts,
    ]
