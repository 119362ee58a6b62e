"""Label spaces: ordered classes, and which of a dataset's labels map to each."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from importlib import resources
from pathlib import Path

from rankshift.config.data import Space
from rankshift.config.documents import parse, read_yaml
from rankshift.config.params import BUILT_IN_SPACES
from rankshift.errors import InputError, suggest
from rankshift.readers.spelling import name_key


@dataclass(frozen=True)
class LabelSpace:
    """The classes that models are scored on, and the class that each label stands for."""

    name: str
    classes: tuple[str, ...]
    # By (dataset or None, `name_key`); the value None means ignored.
    mapping: Mapping[tuple[str | None, str], str | None]

    def translate(self, label: str, dataset: str | None = None) -> str | None:
        """The class that a label maps to, or None if it lies outside the space."""
        key = name_key(label)
        return self.mapping.get((dataset, key), self.mapping.get((None, key)))

    def undeclared(self, labels: Iterable[str], dataset: str | None = None) -> list[str]:
        """The labels that are neither mapped nor listed as ignored."""
        return sorted(
            label
            for label in set(labels)
            if not {(dataset, name_key(label)), (None, name_key(label))} & self.mapping.keys()
        )


def build_space(name: str, space: Space, where: str) -> LabelSpace:
    """The label space that a settings block declares. Errors start with `where`."""
    entries: list[tuple[str | None, str, str | None]] = [
        *((None, label, label) for label in space.classes),
        *((None, alias, label) for label, aliases in space.classes.items() for alias in aliases),
        *((None, label, None) for label in space.ignore),
        *((dataset, *pair) for dataset, pairs in space.datasets.items() for pair in pairs.items()),
    ]
    mapping: dict[tuple[str | None, str], str | None] = {}
    for dataset, label, mapped in entries:
        if mapped is not None and mapped not in space.classes:
            raise InputError(
                f"{where}: '{label}' maps to '{mapped}', which is not among `classes`\n"
                f"  {suggest(mapped, space.classes)}"
            )
        earlier = mapping.setdefault((dataset, name_key(label)), mapped)
        if earlier != mapped:
            raise InputError(
                f"{where}: '{label}' is listed under both {earlier or 'ignore'} and "
                f"{mapped or 'ignore'}\n  Keep one, or map it per dataset under `datasets`."
            )
    return LabelSpace(name, tuple(space.classes), mapping)


def load_space(name_or_file: str | Path) -> LabelSpace:
    """A built-in space by name, or a YAML file's, which is named after the file."""
    if name_or_file in BUILT_IN_SPACES:
        path = Path(str(resources.files("rankshift.config") / "spaces" / f"{name_or_file}.yaml"))
    else:
        path = Path(name_or_file)
    if not path.is_file():
        raise InputError(
            f"label space '{name_or_file}' is neither built in nor a file\n"
            f"  Give a YAML file, or one of: {', '.join(BUILT_IN_SPACES)}."
        )
    if path.stem == "native":
        raise InputError(f"{path}: 'native' names the datasets' own classes\n  Rename the file.")
    return build_space(path.stem, parse(Space, read_yaml(path)), str(path))
