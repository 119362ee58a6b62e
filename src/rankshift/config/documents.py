"""Reading a YAML file into typed settings, with faults that name the line."""

import re
from dataclasses import dataclass
from functools import reduce
from operator import getitem
from pathlib import Path
from typing import Any, ClassVar, TypeVar, get_args

import yaml
from pydantic import BaseModel, ValidationError

from rankshift.errors import Faults, InputError, suggest
from rankshift.progress import warn
from rankshift.readers.text import decode_text

MAX_BYTES = 4 * 2**20
MAX_VALUES = 200_000  # with aliases expanded
MAX_DEPTH = 30
UNKNOWN_KEY = ("extra_forbidden", "unexpected_keyword_argument")

KeyPath = tuple[str | int, ...]
B = TypeVar("B", bound=BaseModel)


class WrittenInt(int):
    """Remembers its spelling, for settings in which `007` is a name."""

    written: str


class WrittenFloat(float):
    written: str


class _TooLong(Exception):
    pass


class _Loader(yaml.SafeLoader):
    """YAML 1.2, as DVC reads it: `1e-5` is a number, and `no` is text."""

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {}  # type: ignore[misc]
    values = 0

    def compose_node(self, parent: yaml.Node | None, index: Any) -> Any:
        # A node takes hundreds of times the memory of its text, so the count can't wait.
        self.values += index is not None
        if self.values > MAX_VALUES:
            raise _TooLong
        return super().compose_node(parent, index)


for _tag, _pattern in {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?[0-9]{1,30}",
    "float": r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?",
    "merge": r"<<",
}.items():
    _Loader.add_implicit_resolver(f"tag:yaml.org,2002:{_tag}", re.compile(f"^({_pattern})$"), None)


@dataclass(frozen=True)
class Document:
    name: str
    content: Any
    lines: dict[KeyPath, int]

    def where(self, *keys: str | int) -> str:
        """For example `params.yaml, line 12: models.small.recipe`."""
        known = [keys[:n] for n in range(len(keys), 0, -1) if keys[:n] in self.lines]
        line = f", line {self.lines[known[0]]}" if known else ""
        return self.name + line + (": " + ".".join(map(str, keys)) if keys else "")


class _Builder:
    def __init__(self, name: str) -> None:
        self.name = name
        self.lines: dict[KeyPath, int] = {}
        self.values = 0

    def fault(self, node: yaml.Node, message: str) -> InputError:
        return InputError(f"{self.name}, line {node.start_mark.line + 1}: {message}")

    def build(self, node: yaml.Node, keys: KeyPath, depth: int = 0) -> Any:
        self.values += 1
        if self.values > MAX_VALUES or depth > MAX_DEPTH:
            raise self.fault(
                node,
                f"with its aliases expanded, the file passes {MAX_VALUES:,} values or "
                f"{MAX_DEPTH} levels\n  Use fewer nested aliases.",
            )
        kind = node.tag.removeprefix("tag:yaml.org,2002:")
        if isinstance(node, yaml.MappingNode) and kind == "map":
            return self.mapping(node, keys, depth)
        if isinstance(node, yaml.SequenceNode) and kind == "seq":
            return [self.build(v, (*keys, n), depth + 1) for n, v in enumerate(node.value)]
        if isinstance(node, yaml.ScalarNode):
            return self.scalar(node, kind)
        raise self.fault(node, f"the tag {node.tag} is not read\n  Remove it.")

    def scalar(self, node: yaml.ScalarNode, kind: str) -> Any:
        if kind in ("str", "merge"):
            return node.value
        if kind == "null":
            return None
        if kind == "bool":
            return node.value.lower() == "true"
        try:
            number: Any = {"int": WrittenInt, "float": WrittenFloat}[kind](node.value)
        except (KeyError, ValueError):
            raise self.fault(node, f"the tag {node.tag} is not read\n  Remove it.") from None
        number.written = node.value
        return number

    def mapping(self, node: yaml.MappingNode, keys: KeyPath, depth: int) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        entries: dict[str, Any] = {}
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise self.fault(key, "a key must be plain text\n  Check the braces and colons.")
            if key.tag.endswith(":merge"):
                bases = self.build(value, keys, depth + 1)
                for base in bases if isinstance(bases, list) else [bases]:
                    if not isinstance(base, dict):
                        raise self.fault(key, "`<<` takes a block of settings\n  Give its alias.")
                    merged = base | merged
                continue
            if key.value in entries:
                raise self.fault(key, f"the key '{key.value}' is repeated\n  Keep one of the two.")
            self.lines[(*keys, key.value)] = key.start_mark.line + 1
            entries[key.value] = self.build(value, (*keys, key.value), depth + 1)
        return merged | entries


def read_yaml(path: Path, name: str | None = None) -> Document:
    """A YAML file's content and each key's line. Messages call it `name`, or its path."""
    name = name or str(path)
    try:
        with path.open("rb") as stream:
            raw = stream.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"{name} can't be read: {error.strerror}\n  Check the path.") from None
    if len(raw) > MAX_BYTES:
        raise InputError(f"{name} is over {MAX_BYTES >> 20} MB\n  Is it the right file?")
    text, warnings = decode_text(raw, name)
    for warning in warnings:
        warn(warning)
    if pasted := re.search(r"^ *(-|[\w-]+:)?\xa0", text, re.MULTILINE):
        line = text.count("\n", 0, pasted.start()) + 1
        raise InputError(
            f"{name}, line {line}: a no-break space, as text copied from a web page has\n"
            "  Replace it by a plain space."
        )
    builder = _Builder(name)
    try:
        root = yaml.compose(text, _Loader)
    except _TooLong:
        raise InputError(
            f"{name} has over {MAX_VALUES:,} values\n  Is it the right file?"
        ) from None
    except yaml.MarkedYAMLError as error:
        at = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"{name}{at}: not valid YAML: {error.problem}\n  {_fix(error)}") from None
    except (yaml.YAMLError, RecursionError):
        raise InputError(f"{name} is not YAML text\n  Is it the right file?") from None
    return Document(name, builder.build(root, ()) if root else {}, builder.lines)


def _fix(error: yaml.MarkedYAMLError) -> str:
    """What is left open is noticed only on a later line."""
    quoting = "quote text that holds ':' or '#'"
    opened = {"flow mapping": "'{'", "flow sequence": "'['", "quoted scalar": "quote"}
    for context, sign in opened.items():
        if context in (error.context or "") and error.context_mark:
            line = error.context_mark.line + 1
            return f"See that the {sign} on line {line} is closed, and {quoting}."
    return f"Indent with spaces, and {quoting}."


def parse(block: type[B], document: Document, unknown_keys: Faults | None = None) -> B:
    """The document as a `block`, or an InputError that gives each fault's line.

    With `unknown_keys`, those are noted there and dropped, if nothing else is wrong.
    """
    try:
        return block.model_validate(document.content)
    except ValidationError as error:
        details = error.errors()
    key_paths = [_in_document(d["loc"], document.content, d["type"] == "missing") for d in details]
    faults: dict[KeyPath, str] = {}
    for keys, detail in zip(key_paths, details, strict=True):
        # A value that fits no side of a union fails once per side: keep the deepest.
        if not any(other[: len(keys)] == keys and other != keys for other in key_paths):
            faults.setdefault(keys, f"{document.where(*keys)}: {_explain(detail, block)}")
    if unknown_keys is None or any(detail["type"] not in UNKNOWN_KEY for detail in details):
        raise InputError(*faults.values())
    unknown_keys.add(*faults.values())
    for keys in faults:
        del reduce(getitem, keys[:-1], document.content)[keys[-1]]
    return parse(block, document)


def _in_document(location: KeyPath, content: Any, missing: bool) -> KeyPath:
    """Drops the names of types that pydantic puts in a location."""
    keys: list[str | int] = []
    for step in location:
        if isinstance(content, dict) and step in content:
            keys.append(step)
            content = content[step]
    return (*keys, location[-1]) if missing else tuple(keys)


def _explain(detail: Any, block: type[BaseModel]) -> str:
    if detail["type"] in UNKNOWN_KEY:
        return f"unknown key\n  {suggest(str(detail['loc'][-1]), _keys_at(block, detail['loc']))}"
    if detail["type"] == "missing":
        return "this key is required\n  Add it."
    if detail["type"] == "value_error":
        return f"{detail['ctx']['error']}."
    if detail["type"] in ("model_type", "dataclass_type", "dict_type"):
        return f"found {detail['input']!r:.60}\n  Give `key: value` pairs here, or `{{}}` for none."
    return f"found {detail['input']!r:.60}\n  {detail['msg']}."


def _keys_at(block: type[BaseModel], location: KeyPath) -> list[str]:
    blocks = [block]
    steps = list(location[:-1])
    while steps:
        step = steps.pop(0)
        fields = [known[step] for model in blocks if step in (known := model.__pydantic_fields__)]
        if fields:
            blocks = _blocks_in(fields[0].annotation)
            if "dict[" in str(fields[0].annotation):
                steps = steps[1:]  # the user's own name for the entry
    return [key for model in blocks for key in model.__pydantic_fields__]


def _blocks_in(annotation: Any) -> list[type[BaseModel]]:
    if isinstance(annotation, type) and hasattr(annotation, "__pydantic_fields__"):
        return [annotation]
    return [model for argument in get_args(annotation) for model in _blocks_in(argument)]
