"""A study's Python files as text: reading them runs nothing, and does not import torch."""

import ast
import os
import posixpath
import tokenize
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from rankshift import files
from rankshift.config.recipes import CODE_KEYS, Choices, Recipe, Tuning
from rankshift.errors import InputError


@dataclass(frozen=True)
class Code:
    """A function, with the text of its file and of the study's files that this imports.

    That text is what runs, so an edit during a run can't get into a cell of another fingerprint.
    """

    reference: str  # "file.py:function", as the settings have it
    sources: tuple[tuple[str, str], ...]  # each file's path from `root`, and its text
    root: Path = field(default=Path(), compare=False)  # for tracebacks and `__file__`

    @property
    def file(self) -> str:
        return _normalized(self.reference.rpartition(":")[0])

    @property
    def function(self) -> str:
        return self.reference.rpartition(":")[2]

    @property
    def fingerprint(self) -> str:
        return files.content_hash([self.reference, self.sources])

    @property
    def import_folders(self) -> tuple[str, str]:
        """Where absolute imports look first: beside the file, and in the study's folder."""
        return posixpath.dirname(self.file), ""


def read_code(reference: str, root: Path) -> Code:
    """Reads "file.py:function" below `root`, and follows its import statements."""
    entry = Code(reference, ())
    sources: dict[str, str] = {}
    waiting = [entry.file]
    while waiting:
        if (file := waiting.pop()) not in sources:
            sources[file], tree = _parse(root, file)
            waiting += _imported_files(tree, file, entry, lambda path: (root / path).is_file())
    return Code(reference, tuple(sorted(sources.items())), root.absolute())


def recipe_code(recipe: Recipe, root: Path, tuning: Tuning | None = None) -> tuple[Code, ...]:
    """The functions that a recipe names, and those that a search may put in their place."""
    references = [getattr(recipe, key) for key in CODE_KEYS]
    for key, values in tuning.space.items() if tuning else ():
        if key in CODE_KEYS and isinstance(values, Choices):
            references += values.choices
    return tuple(read_code(reference, root) for reference in dict.fromkeys(references) if reference)


def package_of(file: str, level: int) -> str:
    """The folder that a relative import with `level` dots in `file` starts from."""
    folder = _normalized(posixpath.join(file, *[".."] * level))
    return "" if folder == "." else folder


def module_files(module: str) -> tuple[str, str]:
    """The files that may hold the module at this path, in Python's order."""
    return posixpath.join(module, "__init__.py"), f"{module}.py"


def _normalized(path: str) -> str:
    return posixpath.normpath(path.replace(os.sep, "/"))


def _parse(root: Path, file: str) -> tuple[str, ast.Module]:
    try:
        # As Python reads it, so line ends and a byte order mark change no fingerprint.
        with tokenize.open(root / file) as stream:
            text = stream.read()
        compile(text, file, "exec", dont_inherit=True)  # finds more errors than parsing
        return text, ast.parse(text, file)
    except OSError as error:
        raise InputError(
            f"{file} can't be read: {error.strerror}\n  Give its path from the study's folder."
        ) from None
    except SyntaxError as error:
        place = f"{file}, line {error.lineno}" if error.lineno else file
        raise InputError(f"{place} can't be imported: {error.msg}\n  Correct it.") from None
    except ValueError:
        raise InputError(f"{file} is not UTF-8 text\n  Save it as UTF-8.") from None


def _imported_files(
    tree: ast.Module, file: str, entry: Code, exists: Callable[[str], bool]
) -> Iterator[str]:
    """Every import statement counts, also in a function or a branch that never runs."""
    for node in ast.walk(tree):
        folders: tuple[str, ...] = entry.import_folders
        if isinstance(node, ast.Import):
            names = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            names = [f"{node.module or ''}.{alias.name}".lstrip(".") for alias in node.names]
            if node.level:
                folders = (package_of(file, node.level),)
                yield from filter(exists, module_files(folders[0])[:1])
        else:
            continue
        for folder in folders:
            for parts in (name.split(".") for name in names):
                for count in range(1, len(parts) + 1):
                    yield from filter(exists, module_files(posixpath.join(folder, *parts[:count])))
