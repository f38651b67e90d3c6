"""Where a registered env's code lives, found without importing it."""


def entry_point_home(entry_point: object) -> str:
    """A `module:name` as it is, or else the module of a class or function. Empty if there is none."""
    return entry_point if isinstance(entry_point, str) else getattr(entry_point, "__module__", None) or ""
