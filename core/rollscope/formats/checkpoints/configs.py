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
_MAX_KEYS = 512
_FAST_LOADER: Any = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_CONSTRUCTOR = yaml.constructor.SafeConstructor()
_RESOLVER: Any = yaml.resolver.Resolver()


def read_config(path: Path) -> dict[str, Any]:
    """The mapping in a YAML file; empty for an empty file. Treat it as read-only."""
    data = limits.read_limited(path, limits.MAX_CONFIG_BYTES)
    try:
        content = _parse(data)
    except (yaml.YAMLError, ValueError) as error:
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
    """Built from the parser's events: a scan reads thousands of these, and PyYAML's loader is slow."""
    parser = _FAST_LOADER(data)
    anchors: dict[str, Any] = {}
    members: list[Any] = []
    unfinished: list[tuple[Any, list[Any]]] = []
    has_aliases = False
    event: Any
    for event in iter(parser.get_event, None):
        kind = type(event)
        if kind is yaml.ScalarEvent:
            value = _scalar(event.value, event.tag, event.implicit[0])
        elif kind is yaml.SequenceStartEvent or kind is yaml.MappingStartEvent:
            unfinished.append((event, members))
            members = []
            if len(unfinished) > limits.MAX_NESTING:
                raise ValueError(f"it is nested over {limits.MAX_NESTING} levels deep")
            continue
        elif kind is yaml.SequenceEndEvent or kind is yaml.MappingEndEvent:
            value = members if kind is yaml.SequenceEndEvent else _mapping(members)
            event, members = unfinished.pop()
            value = value if event.tag is None else _tagged(value, event.tag.removeprefix(_TAG))
        elif kind is yaml.AliasEvent:
            if event.anchor not in anchors:
                raise ValueError(f"*{event.anchor} is nested in itself, or is not defined")
            value, has_aliases = anchors[event.anchor], True
        else:
            continue
        members.append(value)
        if event.anchor:
            anchors[event.anchor] = value
    if has_aliases:
        limits.check_nesting(members, _MAX_VALUES)
    return members[0] if members else None


@lru_cache(maxsize=1024)
def _scalar(text: str, tag: str | None, is_unquoted: bool) -> Any:
    kind = (tag or _RESOLVER.resolve(yaml.ScalarNode, text, (is_unquoted, False))).removeprefix(_TAG)
    if kind in ("int", "float", "bool", "null") and len(text) < 100:
        try:
            return getattr(_CONSTRUCTOR, f"construct_yaml_{kind}")(yaml.ScalarNode(kind, text))
        except (KeyError, IndexError) as error:
            raise ValueError(f"'{text}' is no {kind}") from error
    if kind.startswith("python/name:"):
        return kind.removeprefix("python/name:")
    return _unbuilt(kind) if kind.startswith("python/object") else text


def _mapping(members: list[Any]) -> dict[str, Any]:
    content = {_key(key): value for key, value in zip(members[::2], members[1::2], strict=True)}
    inherited = content.pop("<<", None)
    if not isinstance(inherited, dict):
        return content
    if len(inherited) > _MAX_KEYS:
        raise ValueError("it merges too large a mapping into another")
    return {**inherited, **content}


def _key(key: Any) -> str:
    if isinstance(key, list | dict):
        raise ValueError("a list or a mapping stands in place of a name")
    return str(key)


def _tagged(content: Any, tag: str) -> Any:
    if tag == "python/object/apply:collections.OrderedDict":
        return _from_pairs(content)
    return content if tag in ("map", "seq", "python/tuple") else _unbuilt(tag)


def _from_pairs(arguments: Any) -> dict[str, Any]:
    pairs = arguments[0] if isinstance(arguments, list) and arguments else []
    if (
        not isinstance(pairs, list)
        or len(pairs) > _MAX_KEYS
        or not all(isinstance(pair, list) and len(pair) == 2 for pair in pairs)
    ):
        raise ValueError("an ordered mapping is cut short or too long")
    return {_key(key): value for key, value in pairs}


def _unbuilt(tag: str) -> str:
    return f"<{tag.rpartition(':')[2]}>"
