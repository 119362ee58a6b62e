import pickle
import signal
import threading
from functools import partial

import pytest

from rankshift.pipeline.execution.child import run_in_child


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
