import pickle
import signal
import sys
import threading
from functools import partial

import psutil
import pytest
from support.studies import environment, is_alive, started, wait_for

from rankshift.pipeline.execution.child import run_in_child

WORKER = """
import functools, pathlib, pickle
from rankshift.pipeline.execution.child import run_in_child
endless = '''
import pathlib, time
pathlib.Path("began").touch()
while True:
    time.sleep(0.05)
'''
run_in_child(pickle.dumps(functools.partial(exec, endless)), {}, pathlib.Path("token"))
"""


@pytest.mark.slow
@pytest.mark.parametrize("lost", ["worker", "run"])
def test_an_endless_task_ends_with_its_worker_or_its_run(tmp_path, lost):
    (token := tmp_path / "token").touch()
    command = [sys.executable, "-c", WORKER]
    with started(command, tmp_path, tmp_path / "log", environment()) as worker:
        wait_for((tmp_path / "began").exists)
        (child,) = psutil.Process(worker.pid).children()
        assert is_alive(child)
        if lost == "worker":
            worker.kill()
        else:
            token.unlink()
        wait_for(lambda: not is_alive(child), 30)


@pytest.mark.slow
def test_a_task_reaches_its_process_whole_though_signals_interrupt_the_pipe(tmp_path):
    """As Ctrl-Z and `fg` do."""
    (token := tmp_path / "token").touch()
    task = partial((tmp_path / "out").write_bytes, bytes(1_000_000))
    giving_up = threading.Timer(60, token.unlink)
    giving_up.start()
    before = signal.signal(signal.SIGALRM, lambda *_: None)
    signal.setitimer(signal.ITIMER_REAL, 0.01, 0.01)
    try:
        assert run_in_child(pickle.dumps(task), {}, token) is None
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)
        giving_up.cancel()
    assert (tmp_path / "out").stat().st_size == 1_000_000
