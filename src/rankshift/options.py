"""Models of options. One field declares a flag, a keyword and, in a study, a key of params.yaml.

Modules that declare options import no heavy library, as `rankshift --help` loads them all.
"""

import csv
import inspect
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Annotated, Any, TypeAlias, TypeVar, cast, dataclass_transform

import pydantic.dataclasses
from pydantic import BeforeValidator, ConfigDict, Field, ValidationError
from pydantic.fields import FieldInfo

from rankshift.errors import InputError, option, suggest

if TYPE_CHECKING:
    from pathlib import Path

    from pandas import DataFrame

    TableSource: TypeAlias = DataFrame | Path | str
    # By model, or by model, fold and seed. Or else a folder, or one long table.
    GivenPredictions: TypeAlias = (
        Mapping[str | tuple[str, object, object], TableSource] | TableSource
    )
else:  # They may be data frames, which their readers check.
    GivenPredictions = TableSource = Any

M = TypeVar("M", bound="OptionModel")


@dataclass(frozen=True)
class Flag:
    """How a field is given on the command line, and what it means."""

    help: str
    metavar: str = ""  # a word for each value that it takes
    name: str = ""  # if it isn't the field's
    many: bool = False  # it may be repeated; with several values, the first is a key
    reads: bool = False  # it names files that no result may replace
    required: bool = False  # on the command line, though not in Python
    fix: str = ""  # for a value that is out of range


@dataclass_transform(kw_only_default=True, frozen_default=True, field_specifiers=(field, Field))
def option_model(model: type[M]) -> type[M]:
    config = ConfigDict(extra="forbid", allow_inf_nan=False, defer_build=True)
    return cast(
        type[M], pydantic.dataclasses.dataclass(model, frozen=True, kw_only=True, config=config)
    )


class OptionModel:
    """Subclasses are decorated with `option_model`, and are combined by inheritance."""

    def faults(self) -> Iterator[str]:
        """What is wrong with the options together. Each subclass adds to those of its bases."""
        yield from ()

    @classmethod
    def defaults(cls, given: Mapping[str, Any]) -> dict[str, Any]:
        """Those that depend on the other options that are `given`."""
        return {}

    def check(self) -> None:
        if faults := list(self.faults()):
            raise InputError(*faults)

    def part(self, model: type[M], **changed: Any) -> M:
        """A `model` with the values that these options have for its fields."""
        shared = declared(model).keys() & declared(type(self)).keys()
        return model(**{name: getattr(self, name) for name in shared} | changed)

    def inputs(self) -> list[object]:
        """The files that are read, as they were given."""
        return [getattr(self, name) for name, o in declared(type(self)).items() if o.flag.reads]


@dataclass(frozen=True)
class Declared:
    """One field of a model."""

    flag: Flag
    spelled: str  # such as "--held-out"
    info: FieldInfo
    is_positional: bool


def declared(model: type[Any]) -> dict[str, Declared]:
    """The model's options by field name: its own first, then those of its bases."""
    is_positional = {f.name: not f.kw_only for f in fields(model)}
    found = {}
    names = (name for base in model.__mro__ for name in inspect.get_annotations(base))
    for name in filter(is_positional.__contains__, names):
        info = model.__pydantic_fields__[name]
        for flag in (entry for entry in info.metadata if isinstance(entry, Flag)):
            spelled = flag.name or "--" + name.replace("_", "-")
            found[name] = Declared(flag, spelled, info, is_positional[name])
    return found


def parse_options(model: type[M], given: dict[str, Any]) -> M:
    """From flags or keywords. Raises InputError with every fault."""
    try:
        defaults = {n: v for n, v in model.defaults(given).items() if n in declared(model)}
        options = model(**defaults | given)
    except ValidationError as error:
        known = declared(model)
        faults = {d["loc"][0]: _explain(known[str(d["loc"][0])], d) for d in error.errors()}
        raise InputError(*faults.values()) from None
    options.check()
    return options


def _explain(wrong: Declared, detail: Any) -> str:
    name, value = option(wrong.spelled), f"{detail['input']!s:.60}"
    if choices := detail["type"] == "literal_error" and detail["ctx"]["expected"].split("'")[1::2]:
        return f"{name}: unknown value '{value}'\n  {suggest(value, choices)}"
    if detail["type"] == "value_error":
        return f"{name} {detail['ctx']['error']}"
    return f"{name} is {value}\n  {wrong.flag.fix or detail['msg'] + '.'}"


def _as_written(value: Any) -> Any:
    """A class named `1` or `007` is text, though YAML or a program may give it as a number."""
    if isinstance(value, bool | int | float) or hasattr(value, "dtype"):
        return getattr(value, "written", str(value))
    return value


def as_list(names: Any) -> Any:
    """A single name may be given bare."""
    if isinstance(names, str | dict) or not isinstance(names, Iterable):
        return [] if names is None else [names]
    return list(names)


def _between_commas(names: Any) -> Any:
    """Such as `normal, polyp, "ulcer, deep"`, or a list."""
    if isinstance(names, str):
        return [name.strip() for name in next(csv.reader([names], skipinitialspace=True))]
    return as_list(names)


Text = Annotated[str, BeforeValidator(_as_written)]
Names = Annotated[tuple[Text, ...], BeforeValidator(as_list)]
T = TypeVar("T")
ByName = Annotated[Mapping[Text, T], BeforeValidator(lambda entries: entries or {})]
OrderedNames = Annotated[tuple[Text, ...], BeforeValidator(_between_commas)]
