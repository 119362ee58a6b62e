import signal

import pytest
from sqlalchemy import Engine, event

from rankshift.tracking.connection import connect
from rankshift.tracking.description import RunDescription
from rankshift.tracking.runs import live_run
from rankshift.training.fit.job import Epoch


@pytest.mark.slow
def test_ctrl_c_within_a_query_still_ends_the_run_as_killed(tmp_path):
    uri = f"sqlite:///{tmp_path / 'mlflow.db'}"
    cell = RunDescription("study", "key", "cell", {}, {"rankshift.origin": "here"})

    def interrupt(*_):
        signal.raise_signal(signal.SIGINT)

    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt), live_run(uri, cell) as run:
            event.listen(Engine, "after_cursor_execute", interrupt)
            try:
                run.epoch(Epoch(1, {"train_loss": 0.5}))
            finally:
                event.remove(Engine, "after_cursor_execute", interrupt)
    finally:
        signal.signal(signal.SIGINT, before)
    with connect(uri, "study") as store:
        (found,) = store.runs("")
    assert (found.info.status, found.data.metrics) == ("KILLED", {"train_loss": 0.5})


@pytest.mark.slow
def test_a_store_skips_waiting_for_the_disk_only_while_it_is_built(tmp_path):
    waits = set()

    def record(connection, cursor, *_):
        (level,) = cursor.connection.execute("PRAGMA synchronous").fetchone()
        waits.add((connection.engine.url.database == str(database), level > 0))

    database = tmp_path / "mlflow.db"
    event.listen(Engine, "before_cursor_execute", record)
    try:
        with connect(f"sqlite:///{database}", "study") as store:
            assert store.runs("") == []
    finally:
        event.remove(Engine, "before_cursor_execute", record)
    assert waits == {(False, False), (True, True)}
