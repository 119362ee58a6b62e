import sys
from types import SimpleNamespace

from rankshift.progress import say, warn


def test_a_message_is_one_write_so_that_two_workers_never_share_a_line(monkeypatch):
    """With PYTHONUNBUFFERED, each call of `write` reaches the workers' common pipe by itself."""
    writes = []
    monkeypatch.setattr(sys, "stderr", SimpleNamespace(write=writes.append, flush=lambda: None))
    say("training one")
    warn("first\n  second")
    assert list(filter(None, writes)) == ["training one\n", "warning: first\n  second\n"]
