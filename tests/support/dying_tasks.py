"""Tasks whose workers die. Each attempt imports this anew, so it imports little."""

import os
import signal
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class EndsItsFirstJob:
    """A task whose worker dies the first time, as one does at its walltime."""

    attempts: Path
    name: str = "work"

    def __call__(self):
        first = not self.attempts.exists()
        with self.attempts.open("a") as stream:
            print(os.environ["SITE"], os.environ["OMP_NUM_THREADS"], file=stream)
        if first:
            os.kill(os.getppid(), signal.SIGKILL)


@dataclass(frozen=True)
class OutlastsItsJobs:
    """A task that meets several walltimes. The first signal reaches it before its worker."""

    name: str
    folder: Path
    saves: bool
    walltimes: int

    def __call__(self):
        self.folder.mkdir(exist_ok=True)
        with (self.folder / "starts").open("a") as stream:
            stream.write("x")
        starts = len((self.folder / "starts").read_text())
        if self.saves:
            (self.folder / "state.safetensors").write_text(str(starts))
        if starts == 1:
            os.kill(os.getpid(), signal.SIGTERM)
        if starts <= self.walltimes:
            os.kill(os.getppid(), signal.SIGKILL)
