"""`rollscope train METHOD`: each family of methods adds its own."""

from rollscope.cli import train_agent, train_hierarchy, train_imitation
from rollscope.cli.options import Commands


class _Methods(dict[str, object]):
    """Finds a method's parser whatever the case of its name."""

    def __contains__(self, name: object) -> bool:
        return super().__contains__(str(name).lower())

    def __missing__(self, name: str) -> object:
        return {**self}[name.lower()]


def add_parser(commands: Commands) -> None:
    summary = "train agents into run folders that Rollscope opens"
    parser = commands.add_parser("train", help=summary, description=summary)
    methods = parser.add_subparsers(title="methods", metavar="METHOD", required=True)
    # argparse has no option for this, and would apply a `type` to the method's flags as well.
    vars(methods).update(dict.fromkeys(("choices", "_name_parser_map"), _Methods()))
    train_agent.add_methods(methods)
    train_hierarchy.add_methods(methods)
    train_imitation.add_methods(methods)
