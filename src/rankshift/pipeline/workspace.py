"""Where a study keeps its files."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from rankshift.files import write_text
from rankshift.progress import say


@dataclass(frozen=True)
class Workspace:
    """`root` is where the stages run. `dvc exp run --temp` and `--queue` run them in a copy,
    and `home` is then the real study folder, whose stores all variants share."""

    root: Path
    home: Path

    @classmethod
    def here(cls) -> "Workspace":
        """The workspace of the current directory."""
        root = Path.cwd().resolve()
        home = Path(os.environ.get("DVC_ROOT", root)).resolve()
        return cls(root, home if root.is_relative_to(home / ".dvc") else root)

    @property
    def state(self) -> Path:
        return self.home / ".rankshift"

    @property
    def cache(self) -> Path:
        return self.state / "cache"

    @property
    def pins(self) -> Path:
        """The content and revision of each model from the hub, which git keeps."""
        return self.home / "pins"

    @property
    def reports(self) -> Path:
        return self.root / "reports"

    @property
    def experiment(self) -> str | None:
        """The name of the `dvc exp` variant that is running, if one is."""
        return os.environ.get("DVC_EXP_NAME")

    def base_of(self, path: str) -> Path:
        """A copy holds only what git and DVC track, so other relative paths start from home."""
        inside = (self.root / path).exists() and ".." not in Path(path).parts
        return self.root if inside else self.home

    def checkpoints(self, model: str, cell: str) -> Path:
        return self.root / "checkpoints" / model / cell

    def predictions(self, model: str, cell: str) -> Path:
        return self.root / "predictions" / model / cell

    def lock_file(self, name: str) -> Path:
        (self.state / "locks").mkdir(parents=True, exist_ok=True)
        return self.state / "locks" / name

    def is_locked(self, lock: str) -> bool:
        from filelock import FileLock, Timeout  # most stages take no lock, and start faster

        try:
            with FileLock(self.lock_file(lock), timeout=0):
                return False
        except Timeout:
            return True

    @contextmanager
    def run_lock(self) -> Iterator[None]:
        """Waits for any other command that changes this study, and keeps others waiting."""
        from filelock import FileLock

        if not (self.root / "params.yaml").exists():
            yield  # Loading params.yaml will fail; leave no file in a folder that is no study.
            return
        if self.is_locked("run"):
            say("waiting for another rankshift in this folder")
        with FileLock(self.lock_file("run")):
            yield

    def identity(self) -> str:
        """A random ID of this folder, which tells its runs from others in a shared store."""
        file = self.state / "identity"
        if not file.exists():
            write_text(file, uuid.uuid4().hex)
        return file.read_text(encoding="utf-8")
