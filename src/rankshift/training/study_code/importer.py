"""Importing a study's files from their recorded text, apart from all other modules.

One process may run variants of a study whose files share names, so `sys.path` can't serve.
"""

import builtins
import linecache
import posixpath
import re
import sys
import uuid
from collections.abc import Sequence
from types import ModuleType
from typing import Any

from rankshift.training.study_code.sources import Code, module_files, package_of

MODULE_PREFIX = "rankshift_study_"


class Importer:
    """Each instance runs the files afresh, so no state passes from one cell to the next."""

    def __init__(self, code: Code) -> None:
        self._code = code
        self._sources = dict(code.sources)
        self._modules: dict[str, ModuleType] = {}
        self._prefix = MODULE_PREFIX + uuid.uuid4().hex[:8]

    def load(self, path: str) -> ModuleType:
        """The module or package at `path`, which has no suffix."""
        if path in self._modules:
            return self._modules[path]
        name = f"{self._prefix}_{re.sub('[./]', '__', path)}"
        # Dataclasses and TorchScript look a class's module up by its name.
        module = self._modules[path] = sys.modules[name] = ModuleType(name)
        if file := next(filter(self._sources.__contains__, module_files(path)), None):
            text, location = self._sources[file], str(self._code.root / file)
            linecache.cache[location] = (len(text), None, text.splitlines(True), location)
            hooks = {"__import__": lambda *args, **kwargs: self._import(file, *args, **kwargs)}
            vars(module).update(__file__=location, __builtins__=vars(builtins) | hooks)
            try:
                exec(compile(text, location, "exec", dont_inherit=True), vars(module))
            except BaseException:
                del self._modules[path]
                raise
        return module

    def _exists(self, path: str) -> bool:
        return any(file == f"{path}.py" or file.startswith(f"{path}/") for file in self._sources)

    def _import(
        self,
        file: str,
        /,
        name: str,
        globals: Any = None,
        locals: Any = None,
        fromlist: Sequence[str] | None = (),
        level: int = 0,
    ) -> ModuleType:
        """What the import statements in `file` call."""
        parts = name.split(".") if name else []
        if level:
            folders = [package_of(file, level)]
        else:
            folders = [f for f in self._code.import_folders if self._has(f, parts, fromlist)]
        if not folders:
            return builtins.__import__(name, globals, locals, fromlist or (), level)
        path = folders[0]
        chain = [self.load(path) if level and not parts else ModuleType("parent")]
        for part in parts:
            if not self._exists(path := posixpath.join(path, part)):
                raise ModuleNotFoundError(f"No module named '{'.' * level}{name}'")
            chain.append(self.load(path))
            vars(chain[-2]).setdefault(part, chain[-1])
        for part in fromlist or ():
            if not hasattr(chain[-1], part) and self._exists(inner := posixpath.join(path, part)):
                setattr(chain[-1], part, self.load(inner))
        return chain[-1] if fromlist else chain[1]

    def _has(self, folder: str, parts: list[str], fromlist: Sequence[str] | None) -> bool:
        """As in Python, a folder without `__init__.py` hides no installed package."""
        top, whole = posixpath.join(folder, parts[0]), posixpath.join(folder, *parts)
        modules = [top, whole, *(posixpath.join(whole, part) for part in fromlist or ())]
        return any(file in self._sources for path in modules for file in module_files(path))
