"""Tasks for workers, most of which die. Each attempt imports this anew, so it imports little."""

import json
import os
import signal
from dataclasses import dataclass
from pathlib import Path

import psutil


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


def listening_ports(*processes):
    connections = [one for process in processes for one in process.net_connections("tcp")]
    return sorted(one.laddr.port for one in connections if one.status == psutil.CONN_LISTEN)


@dataclass(frozen=True)
class LooksAround:
    """Notes its GPU, and the ports on which it and the process that started it listen."""

    name: str
    folder: Path

    def __call__(self):
        ports = listening_ports(psutil.Process(), psutil.Process().parent())
        seen = [os.environ["CUDA_VISIBLE_DEVICES"], ports]
        (self.folder / self.name).write_text(json.dumps(seen))
