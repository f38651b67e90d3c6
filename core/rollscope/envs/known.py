"""The envs whose episodes are known to depend on the seed alone. Any other is probed before it is run."""

from rollscope.envs.catalog import find_registration
from rollscope.envs.packages import entry_point_home
from rollscope.envs.recorded_wrappers import WRAPPERS_ARGUMENT
from rollscope.envs.teams.discovery import is_parallel_env
from rollscope.specs import EnvSpec

_KNOWN_HOMES = ("gymnasium", "ale_py", "minigrid", "mpe2", "rollscope")


def is_known(spec: EnvSpec) -> bool:
    # Some of Gymnasium's wrappers keep running statistics.
    is_wrapped = find_registration(spec.id).additional_wrappers or spec.kwargs.get(WRAPPERS_ARGUMENT)
    return not is_wrapped and not foreign_modules(spec)


def foreign_modules(spec: EnvSpec) -> set[str]:
    """Where the env, its wrappers, its body and its task are defined, apart from the known packages."""
    registration = find_registration(spec.id)
    homes = [spec.id if is_parallel_env(spec.id) else entry_point_home(registration.entry_point)]
    if homes[0].startswith("rollscope."):
        homes += _homes_of_parts({**registration.kwargs, **spec.kwargs})
    homes += [wrapper.entry_point for wrapper in registration.additional_wrappers]
    homes += [wrapper.name for wrapper in spec.wrappers if ":" in wrapper.name]
    modules = {home.partition(":")[0] for home in homes}
    return {module for module in modules if module.partition(".")[0] not in _KNOWN_HOMES}


def _homes_of_parts(arguments: dict[str, object]) -> list[str]:
    from rollscope.envs.hierarchy.parts import BODIES, TASKS

    parts = BODIES.get(str(arguments.get("body"))), TASKS.get(str(arguments.get("task")))
    return [part.__module__ for part in parts if part is not None]
