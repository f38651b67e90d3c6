"""RL Zoo's YAML files, read as data. Tags are never constructed and text is never evaluated."""

import ast
from functools import lru_cache
from pathlib import Path
from typing import Any

import yaml

from rollscope.errors import FormatError
from rollscope.formats import limits

_TAG = "tag:yaml.org,2002:"
_MAX_VALUES = 100_000
_FAST_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_SCALARS = yaml.constructor.SafeConstructor()


def read_config(path: Path) -> dict[str, Any]:
    """The mapping in a YAML file; empty for an empty file. Treat it as read-only."""
    data = limits.read_limited(path, limits.MAX_CONFIG_BYTES)
    try:
        content = _parse(data)
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        cause = " ".join(str(error).replace('in "<byte string>",', "at").split())[:200]
        raise FormatError(f"{path} is not readable YAML ({cause}). Correct it, or remove it.") from error
    if content is not None and not isinstance(content, dict):
        raise FormatError(f"{path} should hold 'name: value' lines. Correct it, or remove it.")
    return content or {}


def literal_mapping(text: str) -> dict[str, Any] | None:
    """What text such as `dict(norm_obs=True)` spells out, or None if it is anything but plain values."""
    try:
        node = ast.parse(text.strip()[:4096], mode="eval").body
        if isinstance(node, ast.Call) and getattr(node.func, "id", None) == "dict" and not node.args:
            return {str(keyword.arg): ast.literal_eval(keyword.value) for keyword in node.keywords}
        content = ast.literal_eval(node)
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        return None
    return content if isinstance(content, dict) else None


@lru_cache(maxsize=64)  # The runs of one sweep share their config.yml.
def _parse(data: bytes) -> Any:
    # libyaml is ten times faster, but overflows the C stack on deep nesting, which takes many marks.
    few_marks = sum(map(data.count, (b"[", b"{", b"-", b":", b"?"))) < 2000
    if not few_marks:
        _check_depth(data)
    node = yaml.compose(data, Loader=_FAST_LOADER)
    return None if node is None else _Converter().convert(node, 0)


def _check_depth(data: bytes) -> None:
    depth = 0
    for event in yaml.parse(data, Loader=_FAST_LOADER):
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        if depth > limits.MAX_NESTING:
            raise ValueError(f"it is nested over {limits.MAX_NESTING} levels deep")


class _Converter:
    def __init__(self) -> None:
        self._count = 0

    def convert(self, node: yaml.Node, depth: int) -> Any:
        self._count += 1
        if depth > limits.MAX_NESTING or self._count > _MAX_VALUES:
            raise ValueError("it is nested too deeply, or its aliases repeat too often")
        tag = node.tag.removeprefix(_TAG)
        if isinstance(node, yaml.ScalarNode):
            return _scalar(tag, node)
        if isinstance(node, yaml.MappingNode):
            content: Any = self._mapping(node, depth)
        else:
            content = [self.convert(item, depth + 1) for item in node.value]
        if tag == "python/object/apply:collections.OrderedDict":
            return _from_pairs(content)
        return content if tag in ("map", "seq", "python/tuple") else _unbuilt(tag)

    def _mapping(self, node: yaml.MappingNode, depth: int) -> dict[str, Any]:
        content = {str(self.convert(k, depth + 1)): self.convert(v, depth + 1) for k, v in node.value}
        inherited = content.pop("<<", {})
        return {**inherited, **content} if isinstance(inherited, dict) else content


def _scalar(tag: str, node: yaml.ScalarNode) -> Any:
    if tag in ("int", "float", "bool", "null"):
        try:
            return getattr(_SCALARS, f"construct_yaml_{tag}")(node) if len(node.value) < 100 else node.value
        except (KeyError, IndexError) as error:
            raise ValueError(f"'{node.value}' is no {tag}") from error
    if tag.startswith("python/name:"):
        return tag.removeprefix("python/name:")
    return _unbuilt(tag) if tag.startswith("python/object") else node.value


def _from_pairs(arguments: Any) -> dict[str, Any]:
    pairs = arguments[0] if isinstance(arguments, list) and arguments else []
    if not isinstance(pairs, list) or not all(isinstance(pair, list) and len(pair) == 2 for pair in pairs):
        raise ValueError("an ordered mapping is cut short")
    return {str(key): value for key, value in pairs}


def _unbuilt(tag: str) -> str:
    return f"<{tag.rpartition(':')[2]}>"
