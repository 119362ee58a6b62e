"""Runs one task in a child process, which ends when its worker or its run does.

Dask's workers are daemons and can't use `multiprocessing`. The pickle that passes through the
pipe is made by rankshift itself, and is never read from a file.
"""

import os
import pickle
import signal
import subprocess
import sys
import tempfile
import threading
import time
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from rankshift.files import write_text
from rankshift.pipeline.execution.task import run_task
from rankshift.pipeline.workspace import Workspace
from rankshift.process_settings import reduce_gc_overhead
from rankshift.training.runtime.allocator import allow_allocator_tuning

GRACE_SECONDS = 10


@contextmanager
def run_token(workspace: Workspace) -> Iterator[Path]:
    """A file whose removal tells the children, on any machine, that the run is over."""
    write_text(token := workspace.state / f"cluster-{uuid.uuid4().hex}", "")
    try:
        yield token
    finally:
        token.unlink(missing_ok=True)


def run_in_child(task: bytes, environment: Mapping[str, str], token: Path) -> str | None:
    """The reason why the pickled task failed, or None. The child stops once `token` is gone."""
    with tempfile.TemporaryDirectory() as folder:
        reason_file = Path(folder) / "reason"
        command = [sys.executable, "-m", __name__, str(reason_file)]
        with subprocess.Popen(
            command, stdin=subprocess.PIPE, env={**os.environ, **environment}, bufsize=0
        ) as child:
            assert child.stdin is not None
            with suppress(BrokenPipeError):
                unsent = memoryview(task)
                while unsent:  # a signal, such as Ctrl-Z, cuts a write short
                    unsent = unsent[child.stdin.write(unsent) :]
            while child.poll() is None and token.exists():
                time.sleep(0.2)
        if child.returncode == 0:
            return None
        if reason_file.exists():
            return reason_file.read_text(encoding="utf-8")
        return f"its process ended with status {child.returncode}\n  It may have run out of memory."


def _stop_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)  # returns when the parent closes the pipe, or dies
    signal.raise_signal(signal.SIGINT)
    time.sleep(GRACE_SECONDS)
    os._exit(130)


def _main(reason_file: Path) -> int:
    reduce_gc_overhead()
    allow_allocator_tuning()
    # A worker that was started in the background passes on an ignored SIGINT.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    task = pickle.load(sys.stdin.buffer)
    threading.Thread(target=_stop_with_parent, daemon=True).start()
    try:
        reason = run_task(task)
    except KeyboardInterrupt:
        return 130
    if reason is not None:
        reason_file.write_text(reason, encoding="utf-8")
    return int(reason is not None)


if __name__ == "__main__":
    sys.exit(_main(Path(sys.argv[1])))
