"""The SLURM jobs that carry Dask's workers: submitted, watched and replaced.

dask-jobqueue writes the job script. Its cluster class would submit in the background, where
neither a failure of `sbatch` nor a job that brings no worker is ever reported.
"""

import re
import shlex
import subprocess
import time
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from itertools import count
from pathlib import Path

from dask_jobqueue.slurm import SLURMJob

from rankshift.config.study import Slurm
from rankshift.errors import StageError
from rankshift.progress import say, warn

LOOPBACK = "127.0.0.1"
COMMAND_SECONDS = 120
LONGEST_PAUSE_SECONDS = 30  # between looks at the queue, which burden SLURM's controller
REMINDER_SECONDS = 300
START_SECONDS = 600  # for a running job to bring its worker
MOST_FAILED_STARTS = 3  # in a row, after which no more jobs are submitted
# What `sbatch` prints, without or with `--parsable`: the job, and perhaps its cluster.
SUBMITTED = re.compile(r"batch job (\d+)(?: on cluster (\S+))?|^(\d+)(?:;(\S+))?$", re.MULTILINE)
QUEUED = {"PENDING", "CONFIGURING", "REQUEUED", "REQUEUE_HOLD", "RESV_DEL_HOLD", "SUSPENDED"}


@dataclass
class Submission:
    id: str
    cluster: str | None  # where `--clusters` sent it
    worker: str  # the name of its worker
    submitted: float
    status: str = ""  # as it was last shown
    shown: float = 0.0
    running_since: float | None = None
    has_arrived: bool = False

    @property
    def arguments(self) -> list[str]:
        """What names it to `squeue -j` and `scancel`. Each cluster has its own numbers."""
        return [self.id, f"--clusters={self.cluster}"] if self.cluster else [self.id]


class SlurmJobs:
    """Keeps `wanted` jobs going, for as long as `tend` is called.

    `login` is the file with the key and certificate that the scheduler asks for.
    """

    def __init__(
        self, settings: Slurm, wanted: int, scheduler: str, logs: Path, login: Path
    ) -> None:
        self.login = login
        self.settings, self.wanted, self.scheduler, self.logs = settings, wanted, scheduler, logs
        self.jobs: list[Submission] = []
        self.failures: list[str] = []  # since a worker last arrived
        self.any_arrived = False
        self._numbers, self._next_look, self._pause = count(), 0.0, 0.5

    def start(self) -> None:
        self.logs.mkdir(parents=True, exist_ok=True)
        self._submit()
        if self.jobs:
            say(f"the SLURM jobs' scripts and logs are in {self.logs}")

    def tend(self, workers: Collection[str]) -> None:
        """`workers` are the connected ones' names. Raises StageError once no job can bring one."""
        for job in list(self.jobs):
            if job.worker in workers and not job.has_arrived:
                job.has_arrived = self.any_arrived = True
                self.failures.clear()
            elif job.has_arrived and job.worker not in workers:
                say(f"SLURM job {job.id} has ended, as at its walltime; another takes its place")
                self._cancel(job)
                self._next_look, self._pause = 0.0, 0.5
        if time.monotonic() >= self._next_look:
            for job in [job for job in self.jobs if not job.has_arrived]:
                self._look_at(job)
            if self.any_arrived and len(self.failures) < MOST_FAILED_STARTS:
                self._submit()
            self._pause = min(2 * self._pause, LONGEST_PAUSE_SECONDS)
            self._next_look = time.monotonic() + self._pause
        if not self.jobs and (not self.any_arrived or len(self.failures) >= MOST_FAILED_STARTS):
            raise StageError(self.failures[-1])

    def close(self) -> None:
        for job in list(self.jobs):
            self._cancel(job)

    def _submit(self) -> None:
        while len(self.jobs) < self.wanted:
            name = f"rankshift-{next(self._numbers)}"
            script = self.logs / f"{name}.sh"
            script.write_text(self._script(name), encoding="utf-8")
            status, output = _call("sbatch", str(script))
            found = SUBMITTED.search(output)
            if status or not found:
                return self._note_failure(
                    f"sbatch failed: {output or f'status {status}'}\n  Check `cluster.slurm` in "
                    f"params.yaml, and run on a machine that may submit jobs. The job was {script}"
                )
            number, cluster = found[1] or found[3], found[2] or found[4]
            self.jobs.append(Submission(number, cluster, name, time.monotonic()))
        return None

    def _look_at(self, job: Submission) -> None:
        """At a job whose worker has not arrived."""
        (state, reason), now = self._state(job), time.monotonic()
        if state == "RUNNING":
            job.running_since = job.running_since or now
            if now - job.running_since > START_SECONDS:
                self._give_up(job, f"has run for {timedelta(seconds=START_SECONDS)}, but")
        elif state in QUEUED or state == "UNKNOWN":
            job.running_since = None
            status = f"is queued ({reason})" if state in QUEUED else f"has not started ({reason})"
            if status != job.status or now - job.shown > REMINDER_SECONDS:
                waited = timedelta(seconds=round(now - job.submitted))
                say(f"SLURM job {job.id} {status}; waiting, so far for {waited}")
                job.status, job.shown = status, now
        else:
            self._give_up(job, f"has ended ({state}), and" if state else "has ended, and")

    def _state(self, job: Submission) -> tuple[str, str]:
        """SLURM's state and reason. The state is "" for a job that has left the queue."""
        status, output = _call("squeue", "-h", "-j", *job.arguments, "-o", "%T %r")
        if status == 0 or "Invalid job id" in output:
            found = re.search(r"^([A-Z_]+)(?: (.*))?$", output, re.MULTILINE)
            return (found[1], found[2] or "") if found else ("", "")
        # SLURM makes a job's log as it starts the job.
        return "RUNNING" if self._log(job).exists() else "UNKNOWN", f"squeue failed: {output}"

    def _give_up(self, job: Submission, what: str) -> None:
        self._cancel(job)
        lines = [f"SLURM job {job.id} {what} no worker reached {self.scheduler}"]
        if on_loopback := self.settings.host in (LOOPBACK, "localhost"):
            lines.append(
                "No other machine can reach that address. Set `cluster.slurm.host` to this "
                "machine's name, as the nodes know it."
            )
        else:
            lines.append("Check that the nodes reach `cluster.slurm.host`, and have rankshift.")
        lines.append(f"Its log is {self._log(job)}")
        with suppress(OSError):
            tail = self._log(job).read_text(encoding="utf-8", errors="replace").splitlines()[-3:]
            lines += [f"  {line[:200]}" for line in tail]
        if on_loopback and not self.any_arrived:
            self.close()  # the others would queue in vain
        self._note_failure("\n  ".join(lines))

    def _note_failure(self, message: str) -> None:
        self.failures.append(message)
        if self.jobs or self.any_arrived:
            warn(message)

    def _cancel(self, job: Submission) -> None:
        if job in self.jobs:
            self.jobs.remove(job)
            _call("scancel", *job.arguments)

    def _log(self, job: Submission) -> Path:
        return self.logs / f"dask-worker-{job.id}.err"

    def _script(self, name: str) -> str:
        slurm = self.settings
        gpus = [f"--gres=gpu:{slurm.gpus}"] if slurm.gpus else []
        logs = [f'-e "{self.logs}/dask-worker-%j.err"', f'-o "{self.logs}/dask-worker-%j.out"']
        host = ["--host", LOOPBACK] if slurm.host == LOOPBACK else []
        login = shlex.quote(str(self.login))
        listeners = ["--no-dashboard", "--dashboard-address", f"{LOOPBACK}:0", *host]
        variables = f"OMP_NUM_THREADS={slurm.cores} DASK_DISTRIBUTED__WORKER__HTTP__ROUTES='[]'"
        job = SLURMJob(
            self.scheduler,
            name,
            queue=slurm.queue,
            account=slurm.account,
            cores=1,  # one cell at a time, with all of the job's processors
            job_cpu=slurm.cores,
            memory=slurm.memory,
            walltime=slurm.walltime,
            nanny=False,
            job_extra_directives=[*logs, *gpus, *slurm.directives],
            job_script_prologue=[f"export {variables}", *slurm.prologue],
            worker_extra_args=[*listeners, "--tls-ca-file", login, "--tls-cert", login],
        )
        return job.job_script()


def _call(*command: str) -> tuple[int, str]:
    """The exit status, and all that it printed."""
    try:
        done = subprocess.run(
            command, capture_output=True, text=True, errors="replace", timeout=COMMAND_SECONDS
        )
    except FileNotFoundError:
        return 127, f"{command[0]} is not on PATH"
    except subprocess.TimeoutExpired:
        return 124, f"{command[0]} gave no answer in {COMMAND_SECONDS} s"
    return done.returncode, f"{done.stdout.strip()}\n{done.stderr.strip()}".strip()
