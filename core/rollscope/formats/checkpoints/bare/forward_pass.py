"""Follows an observation through the parsed source of a network's class."""

import ast
from collections.abc import Iterator, Sequence
from functools import cached_property

from rollscope.formats.checkpoints.bare.config_keys import activation_name
from rollscope.policies.layers import Shapes

Steps = tuple[str, ...]
"""Each is `@` and the name of a part with weights, an activation, `softmax`, `*` and a factor, `!` and words
for what no plain chain of layers does, or `UNKNOWN`. An activation after `~` follows every hidden layer."""
UNKNOWN = "?"
_CHANGES_NOTHING = {
    "view", "reshape", "flatten", "squeeze", "unsqueeze", "contiguous", "to", "cpu", "cuda", "detach",
    "numpy", "float", "tensor", "as_tensor", "from_numpy", "floattensor", "dropout", "identity",
}  # fmt: skip
_USUAL_ARGUMENTS = ("True", "False", "0.01", "1.0")
_MOST_STEPS = 200


class ForwardPass:
    """`weighted` has the parts in the state dict, in its order, by their names without `.weight`."""

    def __init__(self, definition: ast.ClassDef, weighted: Shapes) -> None:
        self._weighted = weighted
        self._methods = {one.name: one for one in definition.body if isinstance(one, ast.FunctionDef)}
        self._constructor = self._methods.pop("__init__") if "__init__" in self._methods else ast.Pass()
        self._attributes: dict[str, list[ast.expr]] = {}
        for node in ast.walk(self._constructor):
            if isinstance(node, ast.Assign) and (name := _own_attribute(node.targets[0])):
                self._attributes.setdefault(name, []).append(node.value)
        self._seen: list[Steps] = []

    @property
    def has_these_parts(self) -> bool:
        """Whether it has every part that has weights, and always makes no other dense layer."""
        wanted = {name.partition(".")[0] for name in self._weighted}
        always = (one for one in ast.iter_child_nodes(self._constructor) if isinstance(one, ast.Assign))
        dense = {_own_attribute(one.targets[0]) for one in always if _called(one.value) == "Linear"}
        return dense <= wanted <= self._attributes.keys()

    @property
    def idle(self) -> set[str]:
        """The parts that are never called, or that lead only to one number beside the actions' several."""
        nodes = (node for tree in (self._constructor, *self._methods.values()) for node in ast.walk(tree))
        read = (node for node in nodes if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Load))
        used = set(map(_own_attribute, read)) if "forward" in self._methods else self._attributes.keys()
        idle = {name for name in self._weighted if name.partition(".")[0] not in used}
        chains = {tuple(step[1:] for step in route if step[0] == "@") for route in self.routes}
        ended = chains - {chain[:end] for chain in chains for end in range(len(chain))} - {()}
        wide = [chain for chain in ended if self._weighted[chain[-1]][:1] != (1,)]
        return idle | ({name for chain in ended for name in chain} - set(*wide) if len(wide) == 1 else set())

    @cached_property
    def routes(self) -> list[Steps]:
        """What has happened to the input, at every expression of every method."""
        for method in self._methods.values():
            self._follow(method.body, {one.arg: () for one in method.args.args[1:2]})
        return self._seen

    def _follow(self, body: Sequence[ast.stmt], names: dict[str, Steps]) -> None:
        for statement in body:
            value = getattr(statement, "value", None)
            if isinstance(statement, ast.AugAssign) and isinstance(statement.target, ast.Name):
                value = ast.BinOp(statement.target, statement.op, statement.value)
            steps = self._value(value, names)
            for target in _targets(statement):
                names.pop(target, None)
                names |= {} if steps is None else {target: steps}
            if isinstance(statement, ast.With):
                self._follow(statement.body, names)
            elif isinstance(statement, ast.If | ast.For | ast.While | ast.Try):
                # Which branch ran is not known, so whatever one changes is unknown from here on.
                for branch in (statement.body, statement.orelse):
                    seen, inside = len(self._seen), dict(names)
                    self._follow(branch, inside)
                    to_layers = (one for one in self._seen[seen:] if one and one[-1][0] in "@~")
                    self._seen[seen:] = [(*one, UNKNOWN) for one in to_layers]
                    names |= {
                        key: (*names.get(key, ()), UNKNOWN) for key in inside if inside[key] != names.get(key)
                    }

    def _value(self, node: ast.expr | None, names: dict[str, Steps]) -> Steps | None:
        """None for what does not depend on the input."""
        if isinstance(node, ast.Name):
            return names.get(node.id)
        if isinstance(node, ast.Attribute):
            return self._value(node.value, names)
        inner = (
            [*node.args, node.func]
            if isinstance(node, ast.Call)
            else ast.iter_child_nodes(node or ast.Pass())
        )
        found = [(one, self._value(one, names)) for one in inner if isinstance(one, ast.expr)]
        flowing = [steps for _, steps in found if steps is not None]
        if not flowing:
            return None
        steps = max(flowing, key=lambda one: sum(step[0] == "@" for step in one))
        if isinstance(node, ast.BinOp):
            other = next((ast.unparse(one) for one, own in found if own is None), None)
            is_factor = other and isinstance(node.op, ast.Mult)
            steps += (f"*{other}" if is_factor else f"!{ast.unparse(node)[:60]}",)
        elif isinstance(node, ast.Call):
            steps += self._call(node)
        else:
            steps += (UNKNOWN,)
        self._seen.append(steps := steps[:_MOST_STEPS])
        return steps

    def _call(self, node: ast.Call) -> Steps:
        if name := _own_attribute(node.func):
            choices = {self._part(value, name) for value in self._attributes.get(name, ())}
            return choices.pop() if len(choices) == 1 else (UNKNOWN,)
        if isinstance(node.func, ast.Call):
            return _operation(_called(node.func), node.func.args, node.func.keywords)
        return _operation(_called(node), node.args[1:], node.keywords)

    def _part(self, node: ast.expr, name: str) -> Steps:
        if name in self._weighted:
            return (f"@{name}",)
        call = node if isinstance(node, ast.Call) else ast.Call(node, [], [])
        if _called(call) == "Sequential" and not any(isinstance(one, ast.Starred) for one in call.args):
            parts = (self._part(one, f"{name}.{place}") for place, one in enumerate(call.args))
            return tuple(step for steps in parts for step in steps)
        if not (inside := [one for one in self._weighted if one.startswith(f"{name}.")]):
            return _operation(_called(call), call.args, call.keywords)
        # Built in a loop, or by a function that is told the activation.
        named = set(_activations(self._constructor if _called(call) == "Sequential" else node))
        between = f"~{named.pop()}" if len(named) == 1 else UNKNOWN
        return tuple(step for one in inside for step in (f"@{one}", between))


def _operation(name: str, arguments: Sequence[ast.expr], keywords: Sequence[ast.keyword]) -> Steps:
    if activation := activation_name(name):
        given = [*arguments, *(one.value for one in keywords)]
        if odd := [one for one in given if ast.unparse(one) not in _USUAL_ARGUMENTS]:
            return (f"!{name}({ast.unparse(odd[0])[:20]})" if isinstance(odd[0], ast.Constant) else UNKNOWN,)
        return (activation,)
    return (
        () if name.lower() in _CHANGES_NOTHING else ("softmax",) if "softmax" in name.lower() else (UNKNOWN,)
    )


def _activations(tree: ast.AST) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Call) and activation_name(_called(node)):
            yield from (step.lstrip("!") for step in _operation(_called(node), node.args, node.keywords))
        elif isinstance(node, ast.Attribute) and (name := activation_name(node.attr)):
            yield name


def _called(node: ast.expr) -> str:
    function = node.func if isinstance(node, ast.Call) else None
    return str(getattr(function, "attr", None) or getattr(function, "id", ""))


def _own_attribute(node: ast.expr) -> str | None:
    is_own = isinstance(node, ast.Attribute) and getattr(node.value, "id", None) == "self"
    return getattr(node, "attr", None) if is_own else None


def _targets(statement: ast.stmt) -> list[str]:
    targets = getattr(statement, "targets", None) or [getattr(statement, "target", ast.Pass())]
    return [node.id for target in targets for node in ast.walk(target) if isinstance(node, ast.Name)]
