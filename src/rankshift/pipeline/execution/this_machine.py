"""Several workers on this machine. They need no scheduler, and so open no port."""

import os
import pickle
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from queue import SimpleQueue

from dask.system import cpu_count

from rankshift.pipeline.execution.child import run_in_child, run_token
from rankshift.pipeline.execution.task import Task
from rankshift.pipeline.workspace import Workspace
from rankshift.progress import progress, say, warn


class ProcessExecutor:
    """Each task runs in a child process. By default there is one worker per GPU."""

    on_this_machine = True

    def __init__(self, workers: int | None, workspace: Workspace) -> None:
        self.gpus, self.workspace = _visible_gpus(), workspace
        self.workers = workers or len(self.gpus) or 1
        # Lowering the thread count here would give other weights than a local run does.
        if self.workers > 1 and not self.gpus and "OMP_NUM_THREADS" not in os.environ:
            warn(
                f"each of the {self.workers} workers will use every core, which is far slower than "
                f"one worker\n  Set OMP_NUM_THREADS={max(1, cpu_count() // self.workers)}."
            )

    def run(self, tasks: Sequence[Task]) -> dict[str, str]:
        idle: SimpleQueue[dict[str, str]] = SimpleQueue()  # each free worker's environment
        for number in range(self.workers):
            idle.put(
                {"CUDA_VISIBLE_DEVICES": self.gpus[number % len(self.gpus)]} if self.gpus else {}
            )

        def work(task: Task) -> str | None:
            environment = idle.get()
            try:
                return run_in_child(pickle.dumps(task), environment, token)
            finally:
                idle.put(environment)

        failures, threads = {}, ThreadPoolExecutor(self.workers)
        try:
            with run_token(self.workspace) as token, progress("cells", len(tasks)) as advance:
                names = {threads.submit(work, task): task.name for task in tasks}
                for future in as_completed(names):
                    name, reason = names[future], future.result()
                    if reason is not None:
                        failures[name] = reason
                    say(f"{name} failed; the others go on" if reason else f"{name} is done")
                    advance(1)
        finally:
            threads.shutdown(cancel_futures=True)
        return failures


def _visible_gpus() -> tuple[str, ...]:
    from rankshift.training.runtime.devices import gpu_count

    listed = os.environ.get("CUDA_VISIBLE_DEVICES")
    count = gpu_count()
    return tuple(listed.split(",")[:count] if listed else map(str, range(count)))
