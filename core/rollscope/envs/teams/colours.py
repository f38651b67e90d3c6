"""An agent has one colour, in its film and in the curves under it."""

# The charts' palette, which lives in a higher layer. A test holds the two equal.
_AGENTS = ("#2E86DE", "#E8890C", "#0FA37F", "#CC6FA8", "#D9532B", "#56B4E9", "#B5A21B", "#8E7CE0")
FLOOR, GRID, WALL = "#F7F8FA", "#E6E9EF", "#5C6B85"
INK, LANDMARK, TARGET, ALARM = "#2B303C", "#8A92A3", "#35A853", "#E5386D"


def agent_colour(index: int) -> str:
    return _AGENTS[index % len(_AGENTS)]
