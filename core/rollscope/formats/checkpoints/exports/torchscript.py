"""TorchScript archives. Their source is parsed for its tensor operations, and is never run."""

import ast
import operator
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np

from rollscope.formats import limits
from rollscope.formats.checkpoints.exports.agents import Files, GraphReader
from rollscope.formats.restricted_pickle import Inert
from rollscope.formats.torch_files import read_script_objects
from rollscope.policies.exported import Graph
from rollscope.policies.operations import Recorder, UnknownOperationError, Value

Source = Callable[[str], Sequence[ast.stmt]]
"""The statements of a module in the archive, by its dotted name."""
_MOST_STEPS = 100_000
_RECURRENT = re.compile(r"__torch__\.torch\.nn\.modules\.rnn(\.___torch_mangle_\d+)?:(LSTM|GRU)")
_ON_NUMBERS: Mapping[str, Callable[..., Any]] = {
    **{name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge", "add", "sub", "neg")},
    "mul": lambda first, second: float(first) * second,
    "div": operator.truediv,
    "__not__": operator.not_,
}
_ON_ANYTHING: Mapping[str, Callable[..., Any]] = {
    "torch.__is__": operator.is_,
    "torch.__isnot__": operator.is_not,
    "torch.dim": lambda value: value.example.ndim,
    "torch.size": lambda value, dim=None: (
        list(value.example.shape) if dim is None else value.example.shape[dim]
    ),
    "torch.device": lambda _: None,
    "ops.prim.device": lambda _: None,
    "ops.prim.NumToTensor": lambda number: number,
    "int": int,
    "float": float,
}


@dataclass(frozen=True)
class _Name:
    """Of a function, which is looked up in the tables here or in the archive."""

    dotted: str


@dataclass(frozen=True)
class _Module:
    kind: str
    attributes: Mapping[str, Any]


def read_torchscript(files: Files) -> Graph:
    path = files["weights"]
    with limits.open_zip(path) as archive:
        root = next(name for name in archive.namelist() if name.endswith("/constants.pkl")).rpartition("/")[0]
        model, constants = (
            read_script_objects(archive, f"{root}/{part}", path) for part in ("data", "constants")
        )

        @cache
        def source(module: str) -> Sequence[ast.stmt]:
            name = f"{root}/code/{module.replace('.', '/')}.py"
            return ast.parse(limits.read_entry(archive, name, limits.MAX_CONFIG_BYTES, source=path)).body

        # The file does not give the input's size, but a weight does. 1 is last, as it may broadcast.
        sides = {side for array in _arrays([model, constants]) if array.ndim > 1 for side in array.shape}
        for size in sorted(sides, key=lambda side: (side == 1, side)):
            try:
                return _Reader(source, constants).read(model, size)
            except (ValueError, IndexError):
                continue
    raise UnknownOperationError("it does not take a batch of flat observations")


def _arrays(part: Any) -> Iterator[Any]:
    if isinstance(part, np.ndarray):
        yield part
    elif isinstance(part, Inert | list):
        for one in part.attributes.values() if isinstance(part, Inert) else part:
            yield from _arrays(one)


class _Reader:
    """Follows `forward` for one observation. Branches may depend on settings and shapes only."""

    def __init__(self, source: Source, constants: Sequence[Any]) -> None:
        self._source, self._recorder, self._steps = source, Recorder(), 0
        self._constants = {
            f"CONSTANTS.c{i}": self._loaded(one, f"CONSTANTS.c{i}") for i, one in enumerate(constants)
        }

    def read(self, model: Inert, size: int) -> Graph:
        result = self._method(self._loaded(model, ""), "forward", self._recorder.input("input", (1, size)))
        outputs = result if isinstance(result, list) else [result]
        if not all(isinstance(one, Value) for one in outputs):
            raise UnknownOperationError("it returns more than tensors")
        return self._recorder.graph(outputs, model.name)

    def _loaded(self, part: Any, name: str) -> Any:
        if isinstance(part, np.ndarray):
            return self._recorder.weight(name, part)
        if isinstance(part, Inert):
            prefix = f"{name}." if name else ""
            return _Module(
                part.name, {key: self._loaded(one, prefix + key) for key, one in part.attributes.items()}
            )
        return (
            [self._loaded(one, f"{name}.{i}") for i, one in enumerate(part)]
            if isinstance(part, list)
            else part
        )

    def _method(self, module: _Module, name: str, /, *arguments: Any, **keywords: Any) -> Any:
        if name == "_check_input_dim":
            return None
        # A scripted recurrent layer is pages of checks around one operation.
        if (kind := _RECURRENT.fullmatch(module.kind)) and name == "forward__0":
            names = [key for key in module.attributes if re.match("(weight|bias)_", key)]
            if (
                len(arguments) < 2
                or arguments[1] is None
                or any(re.search("reverse|_hr", one) for one in names)
            ):
                raise UnknownOperationError("its recurrent layer keeps no state, or is not a plain one")
            weights, layers = (
                [module.attributes[one] for one in names],
                sum("weight_ih" in one for one in names),
            )
            output, *kept = self._recorder.call(
                kind[2].lower(), *arguments, weights, True, layers, 0, False, False
            )
            return [output, kept if len(kept) > 1 else kept[0]]
        where, _, own = module.kind.partition(":")
        return self._function(
            _named(_named(self._source(where), own).body, name), module, *arguments, **keywords
        )

    def _function(self, function: ast.FunctionDef, /, *arguments: Any, **keywords: Any) -> Any:
        names, defaults = [one.arg for one in function.args.args], function.args.defaults
        scope = {name: self._value(one, {}) for name, one in zip(names[::-1], defaults[::-1], strict=False)}
        scope |= dict(zip(names, arguments, strict=False)) | keywords
        if missing := [name for name in names if name not in scope]:
            raise UnknownOperationError(f"it takes '{missing[0][:60]}' beside the observation")
        return self._block(function.body, scope)

    def _block(self, statements: Sequence[ast.stmt], scope: dict[str, Any]) -> Any:
        """TorchScript prints a function with one `return`, at its end."""
        for statement in statements:
            match statement:
                case ast.Return(value=ast.expr() as value):
                    return self._value(value, scope)
                case ast.Assign(targets=[ast.Name(id=name)]) | ast.AnnAssign(target=ast.Name(id=name)):
                    scope[name] = statement.value and self._value(statement.value, scope)
                case ast.Assign(targets=[ast.Tuple(elts=names)], value=value):
                    scope.update(zip(map(ast.unparse, names), self._value(value, scope), strict=True))
                case ast.If(test=test, body=body, orelse=otherwise):
                    if not isinstance(holds := self._value(test, scope), bool):
                        raise UnknownOperationError("it branches on the numbers in a tensor")
                    self._block(body if holds else otherwise, scope)
                case ast.Expr(value=value):
                    self._value(value, scope)
                case ast.Pass():
                    pass
                case _:
                    raise UnknownOperationError(
                        f"its line {ast.unparse(statement)[:60]!r} is no tensor operation"
                    )
        return None

    def _value(self, node: ast.expr, scope: dict[str, Any]) -> Any:
        self._steps += 1
        if self._steps > _MOST_STEPS:
            raise UnknownOperationError("it is too long")
        match node:
            case ast.Constant(value=constant):
                return constant
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                return -self._value(operand, scope)
            case ast.Name(id=name):
                return scope.get(name, _Name(name))
            case ast.List(elts=parts) | ast.Tuple(elts=parts):
                return [self._value(part, scope) for part in parts]
            case ast.Subscript(value=whole, slice=index):
                return self._value(whole, scope)[self._value(index, scope)]
            case (
                ast.Attribute(value=owner, attr=name)
                | ast.Call(func=ast.Name(id="getattr"), args=[owner, ast.Constant(value=str(name))])
            ):
                return self._attribute(self._value(owner, scope), name)
            case ast.Call(func=ast.Name(id="annotate" | "unchecked_cast"), args=[_, value]):
                return self._value(value, scope)
            case ast.Call(args=[ast.Call(args=[buffer]) as whole, new]) if (
                ast.unparse(node.func) == "torch.copy_" and ast.unparse(whole.func) == "torch.slice"
            ):
                return self._recorder.remember(self._value(buffer, scope), self._value(new, scope))
            case ast.Call(func=function, args=arguments, keywords=keywords):
                given = [self._value(one, scope) for one in arguments]
                named = {str(one.arg): self._value(one.value, scope) for one in keywords}
                return self._callable(self._value(function, scope), given)(*given, **named)
        raise UnknownOperationError(f"its {ast.unparse(node)[:60]!r} is no tensor operation")

    def _attribute(self, owner: Any, name: str) -> Any:
        if isinstance(owner, _Name):
            return self._constants.get(f"{owner.dotted}.{name}", _Name(f"{owner.dotted}.{name}"))
        if not isinstance(owner, _Module):
            raise UnknownOperationError(f"it reads '{name[:60]}' from something that is no module")
        return owner.attributes.get(name, partial(self._method, owner, name))

    def _callable(self, function: Any, arguments: Sequence[Any]) -> Callable[..., Any]:
        if isinstance(function, partial):
            return function
        where, _, name = function.dotted.rpartition(".")
        if where.startswith("__torch__"):
            return partial(self._function, _named(self._source(where), name))
        if (
            where == "torch"
            and name in _ON_NUMBERS
            and all(isinstance(one, int | float) for one in arguments)
        ):
            return _ON_NUMBERS[name]
        if function.dotted in _ON_ANYTHING and not (where == "" and isinstance(arguments[0], Value)):
            return _ON_ANYTHING[function.dotted]
        return partial(self._recorder.call, name if where == "torch" else function.dotted)


def _named(statements: Sequence[ast.stmt], name: str) -> Any:
    found = [
        one for one in statements if isinstance(one, ast.ClassDef | ast.FunctionDef) and one.name == name
    ]
    if not found:
        raise UnknownOperationError(f"it has no '{name[:60]}'")
    return found[0]


FORMAT = GraphReader(name="torchscript", read=read_torchscript).format()
