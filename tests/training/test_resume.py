"""A large state is saved by elapsed time."""

from types import SimpleNamespace

import pytest
from support.training_jobs import run, small_job

from rankshift.training.fit import loop, phase, resume


class Stop(Exception):
    pass


@pytest.fixture
def slow_disk(monkeypatch):
    """Every state counts as large, and takes 7 s to save. An epoch takes 100 s."""
    clock, save_state = SimpleNamespace(now=0, saved=[]), resume.save_state

    def save(scratch, fingerprint, state):
        clock.now += 7
        clock.saved.append(len(state.history))
        save_state(scratch, fingerprint, state)

    def on_epoch(_):
        clock.now += 100

    clock.on_epoch = on_epoch
    monkeypatch.setattr(resume, "SMALL_STATE_BYTES", 0)
    monkeypatch.setattr(resume, "save_state", save)
    monkeypatch.setattr(resume, "time", SimpleNamespace(monotonic=lambda: clock.now))
    return clock


@pytest.mark.slow
def test_other_epochs_neither_save_nor_copy_the_state(tmp_path, slow_disk, monkeypatch):
    copies, export = [], loop.export_weights
    monkeypatch.setattr(loop, "export_weights", lambda *a, **k: copies.append(1) or export(*a, **k))
    run(small_job(tmp_path, counts=(2, 2, 2), epochs=9), tmp_path, on_epoch=slow_disk.on_epoch)
    assert slow_disk.saved == [1, 4, 7]  # 30 × 7 s have passed after three epochs
    assert len(copies) == 3 + 1  # and the checkpoint


@pytest.mark.slow
@pytest.mark.parametrize(("best", "stop", "resumed"), [(3, 6, 5), (5, 6, 5), (4, 4, 5), (2, 3, 2)])
def test_resuming_from_an_earlier_save_keeps_the_best_epoch(
    tmp_path, slow_disk, monkeypatch, best, stop, resumed
):
    monkeypatch.setattr(phase.Phase, "validate", lambda _, n: {"val_macro_f1": -abs(n - best)})
    job = small_job(tmp_path, counts=(2, 2, 2), epochs=7, head_epochs=1, keep="best")

    def interrupt(epoch):
        slow_disk.on_epoch(epoch)
        if epoch.number == stop:
            raise Stop

    with pytest.raises(Stop):
        run(job, tmp_path, on_epoch=interrupt)
    heard = []
    checkpoint, outcome = run(job, tmp_path, on_epoch=heard.append)
    assert (heard[0].number, outcome.kept_epoch) == (resumed, best)
    ending_there = small_job(tmp_path, counts=(2, 2, 2), epochs=best, head_epochs=1)
    assert checkpoint.read_bytes() == run(ending_there, tmp_path, "short")[0].read_bytes()
