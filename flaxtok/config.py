"""The base of every config class, and how YAML and `--set` become one."""

import re
import typing
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, ClassVar, Self

import pydantic
import yaml
from pydantic_core import ErrorDetails, to_jsonable_python

from flaxtok.errors import UserError, missing_file, suggestion

# Bounds on settings, far above real use. The last two count an alias as all that it stands for.
MOST_BYTES = 1_000_000
MOST_VALUES = 100_000
MOST_DEPTH = 50
_NUMBER_TAGS = ("tag:yaml.org,2002:int", "tag:yaml.org,2002:float")

RawSettings = dict[str, Any]
"""Settings as YAML or JSON holds them. A result has a type of its own instead."""


class Config(pydantic.BaseModel):
    """Frozen settings that reject unknown keys. Validators raise `ValueError`."""

    model_config = pydantic.ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True
    )

    always_keyed: ClassVar[tuple[str, ...]] = ()
    """The keys that the first release hashed even at their defaults. Never add one."""
    never_keyed: ClassVar[tuple[str, ...]] = ()
    """The keys that change no result. Both lists add to those of the base classes."""

    @pydantic.model_validator(mode="before")
    @classmethod
    def _reject_unknown_keys(cls, values: Any) -> Any:
        # Done here because pydantic's own error does not know which keys were allowed.
        if isinstance(values, Mapping):
            known = [field.alias or name for name, field in cls.model_fields.items()]
            for key in values:
                if key not in known:
                    raise ValueError(f"unknown key '{key}'. {suggestion(str(key), known)}")
        return values

    @classmethod
    def parse(cls, values: object, origin: str | Path = "") -> Self:
        """Validate `values`; the first fault becomes a one-line error that starts with `origin`."""
        try:
            return cls.model_validate(values)
        except pydantic.ValidationError as error:
            fault = error.errors()[0]
            key = ".".join(str(part) for part in fault["loc"])
            place = "".join(f"{part}: " for part in (origin, key) if part)
            raise UserError(place + _cause(fault)) from None

    def tree(self, exclude: Iterable[str] = ()) -> RawSettings:
        """The settings as plain JSON values, under the keys that a user writes."""
        return self.model_dump(mode="json", by_alias=True, exclude=set(exclude))

    def keyed_settings(self, exclude: Iterable[str] = ()) -> RawSettings:
        """The settings that go into an artifact's key.

        A key at its default is left out, unless it is in `always_keyed`. So adding a key to a
        config keeps every stored artifact valid, and setting that key makes a new one.
        """
        bases = [base for base in type(self).__mro__ if issubclass(base, Config)]
        always = {name for base in bases for name in base.always_keyed}
        never = {name for base in bases for name in base.never_keyed}.union(exclude)
        settings = {}
        for name, field in type(self).model_fields.items():
            if name in never:
                continue
            value = _keyed_value(getattr(self, name))
            if (
                name in always
                or field.is_required()
                or value != _keyed_value(field.get_default(call_default_factory=True))
            ):
                settings[field.alias or name] = value
        return settings


def _keyed_value(value: Any) -> Any:
    """`value` as plain JSON, with every section inside it reduced to its keyed settings."""
    if isinstance(value, Config):
        return value.keyed_settings()
    if isinstance(value, Mapping):
        return {str(key): _keyed_value(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_keyed_value(item) for item in value]
    return to_jsonable_python(value)


def _cause(fault: ErrorDetails) -> str:
    if fault["type"] == "literal_error":
        choices = re.findall(r"'([^']*)'", fault["ctx"]["expected"])
        return f"unknown value '{fault['input']}'. {suggestion(str(fault['input']), choices)}"
    if fault["type"] == "value_error":
        return str(fault["ctx"]["error"])
    if fault["type"] == "missing":
        return "this key is required."
    wanted = {"tuple_type": "a list such as [a, b]", "model_type": "keys with values"}
    if fault["type"] in wanted:
        return f"expected {wanted[fault['type']]}, not {fault['input']!r}."
    return f"{fault['msg'][0].lower()}{fault['msg'][1:]}, not {fault['input']!r}."


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, str | int | float) else value


_Item = typing.TypeVar("_Item")
OneOrMore = typing.Annotated[tuple[_Item, ...], pydantic.BeforeValidator(_as_list)]
"""A list setting that may also be written as its only item."""


def _distinct(seeds: tuple[int, ...]) -> tuple[int, ...]:
    if not seeds or len(set(seeds)) < len(seeds):
        raise ValueError("list one or more seeds, each once, as in [0, 1, 2].")
    return seeds


Seeds = typing.Annotated[
    tuple[typing.Annotated[int, pydantic.Field(ge=0, lt=2**32)], ...],
    pydantic.BeforeValidator(_as_list),
    pydantic.AfterValidator(_distinct),
]


class _Loader(yaml.SafeLoader):
    """Safe YAML in which a repeated key is an error, and `no`, `on` or `007` stay text."""

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        """Keys are checked as written here, before `<<` adds those of another mapping."""
        node = super().compose_mapping_node(anchor)
        spellings: dict[str, str] = {}
        for place, (key, value) in enumerate(node.value):
            text = written = str(key.value)
            if key.tag in _NUMBER_TAGS:
                # As text, since a dict would take 1, 1.0 and true for one key.
                text = str(self.construct_object(key))
                node.value[place] = yaml.ScalarNode(self.DEFAULT_SCALAR_TAG, text), value
            if text in spellings:
                problem = f"repeated key '{written}'"
                if spellings[text] != written:
                    problem += f", the same number as '{spellings[text]}'. Put both in quotes"
                raise yaml.MarkedYAMLError(None, None, problem, key.start_mark)
            spellings[text] = written
        return node

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        return {str(key): value for key, value in super().construct_mapping(node, deep).items()}


_Loader.yaml_implicit_resolvers = {}
for _tag, _pattern in {
    "null": r"~|null|",
    "bool": r"true|True|false|False",
    "int": r"[-+]?(0|[1-9][0-9_]*)",
    "float": r"[-+]?([0-9]*\.[0-9]+([eE][-+]?[0-9]+)?|[0-9]+[eE][-+]?[0-9]+)",
    "merge": r"<<",
}.items():
    _Loader.add_implicit_resolver(f"tag:yaml.org,2002:{_tag}", re.compile(f"^({_pattern})$"), None)


def require_bounded(settings: object, origin: str | Path) -> None:
    """Refuse settings that are too large or too deep once every shared part is written out."""
    values = characters = 0
    pending = [(settings, 0)]
    while pending:
        value, depth = pending.pop()
        if isinstance(value, str):
            characters += len(value)
        elif isinstance(value, Mapping | list | tuple):
            inner = [*value, *value.values()] if isinstance(value, Mapping) else value
            values += len(inner)
            pending += [(item, depth + 1) for item in inner]
        _Extent(values, characters, depth).require_bounded(origin)


class _Extent(typing.NamedTuple):
    values: int
    characters: int
    depth: int

    def holding(self, inner: "_Extent") -> "_Extent":
        values, characters = self.values + inner.values, self.characters + inner.characters
        return _Extent(values, characters, max(self.depth, inner.depth + 1))

    def require_bounded(self, origin: str | Path) -> None:
        if self.depth > MOST_DEPTH:
            raise UserError(
                f"{origin}: settings nested more than {MOST_DEPTH} deep, or inside themselves. "
                "Write them out plainly."
            )
        if self.values > MOST_VALUES or self.characters > MOST_BYTES:
            raise UserError(
                f"{origin}: more than the limit of {MOST_VALUES:,} values or {MOST_BYTES:,} "
                "characters, with every alias written out. Use fewer aliases, or shorter lists."
            )


def _require_bounded_yaml(events: Iterable[yaml.Event], origin: str | Path) -> None:
    """Measures the parser's events, since building a few nested aliases can take hours."""
    endless = _Extent(0, 0, MOST_DEPTH)  # An anchor that is still open would hold itself.
    anchored: dict[str | None, _Extent] = {}
    open_nodes: list[tuple[str | None, _Extent]] = [(None, _Extent(0, 0, 0))]
    for event in events:
        if isinstance(event, yaml.CollectionStartEvent):
            anchored[event.anchor] = endless
            open_nodes.append((event.anchor, _Extent(1, 0, 0)))
            _Extent(0, 0, len(open_nodes) - 1).require_bounded(origin)
            continue
        if isinstance(event, yaml.CollectionEndEvent):
            anchor, extent = open_nodes.pop()
            anchored[anchor] = extent
        elif isinstance(event, yaml.ScalarEvent):
            anchored[event.anchor] = extent = _Extent(1, len(event.value), 0)
        elif isinstance(event, yaml.AliasEvent):
            extent = anchored.get(event.anchor, _Extent(1, 0, 0))
        else:
            continue
        anchor, outer = open_nodes.pop()
        open_nodes.append((anchor, outer.holding(extent)))
        open_nodes[-1][1].require_bounded(origin)


def parse_yaml(text: str, origin: str | Path) -> Any:
    try:
        try:
            _require_bounded_yaml(yaml.parse(text, getattr(yaml, "CSafeLoader", _Loader)), origin)
        except (yaml.YAMLError, UnicodeError):
            # The C parser is much faster, but it is the other that decides what is valid.
            _require_bounded_yaml(yaml.parse(text, _Loader), origin)
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise UserError(f"{origin}{line}: invalid YAML: {error.problem}.") from None
    except (yaml.YAMLError, RecursionError):
        raise UserError(f"{origin}: not a YAML file. Save it as UTF-8 text.") from None


def read_yaml(path: Path) -> RawSettings:
    if not path.is_file():
        raise missing_file(path)
    if path.stat().st_size > MOST_BYTES:
        raise UserError(
            f"{path} is over the limit of {MOST_BYTES:,} bytes for a YAML file. Check that it "
            "holds settings, not data."
        )
    try:
        tree = parse_yaml(path.read_text(encoding="utf-8-sig"), path)
    except UnicodeDecodeError:
        raise UserError(f"{path}: not UTF-8 text. Save it as UTF-8.") from None
    if not isinstance(tree, dict | None):
        raise UserError(f"{path}: expected keys with values, one a line, as in `key: value`.")
    return tree or {}


def merged(base: RawSettings, changes: RawSettings) -> RawSettings:
    """`base` with `changes` laid over it. Sections merge; lists and values are replaced."""
    result = dict(base)
    for key, value in changes.items():
        both_sections = isinstance(value, dict) and isinstance(result.get(key), dict)
        result[key] = merged(result[key], value) if both_sections else value
    return result


def nested(dotted_key: str, value: Any) -> RawSettings:
    """`nested("a.b", 1)` is `{"a": {"b": 1}}`."""
    first, _, rest = dotted_key.partition(".")
    return {first: nested(rest, value) if rest else value}


def with_value(tree: RawSettings, dotted_key: str, value: Any) -> RawSettings:
    first, _, rest = dotted_key.partition(".")
    section = tree[first] if isinstance(tree.get(first), dict) else {}
    return tree | {first: with_value(section, rest, value) if rest else value}


def parse_override(override: str) -> tuple[str, Any]:
    """The key and the YAML value of a `--set KEY=VALUE` argument."""
    key, equals, text = override.partition("=")
    if not equals or not key.strip():
        raise UserError(f"--set {override}: expected KEY=VALUE, as in pretrain.steps=100.")
    return key.strip(), parse_yaml(text, f"--set {key}")


def with_overrides(tree: RawSettings, overrides: Iterable[str]) -> RawSettings:
    for override in overrides:
        tree = with_value(tree, *parse_override(override))
    return tree


def flattened(tree: RawSettings, prefix: str = "") -> RawSettings:
    """Every value of `tree` under its dotted key."""
    result: RawSettings = {}
    for key, value in tree.items():
        if isinstance(value, dict) and value:
            result |= flattened(value, f"{prefix}{key}.")
        else:
            result[prefix + key] = value
    return result
