import multiprocessing
import signal
import threading
from dataclasses import replace

import pytest
import torch
from support.training_jobs import run
from support.training_trials import TUNING, events, kill_in_the_third_trial, search, search_job

from rankshift.config.recipes import Tuning
from rankshift.errors import InputError, StageError
from rankshift.training.fit.job import Epoch, Outcome
from rankshift.training.runtime.devices import find_device
from rankshift.training.tuning import search as tuning
from rankshift.training.tuning.search import best_recipe


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    folder = tmp_path_factory.mktemp("unbroken")
    job = search_job(folder)
    search(job, folder)
    return job, folder


@pytest.fixture
def instant(monkeypatch):
    """Training in which the score is the learning rate."""

    def train(job, checkpoint, scratch, cache, on_epoch):
        history = tuple(Epoch(n, {"val_macro_f1": job.recipe.lr}) for n in (1, 2, 3))
        for epoch in history:
            on_epoch(epoch)
        return Outcome(history, 3, 0, 0, "cpu", "float32", 0)

    monkeypatch.setattr(tuning, "train", train)


@pytest.mark.slow
def test_the_best_recipe_reproduces_its_score(unbroken, tmp_path):
    job, folder = unbroken
    recipe, value, number = best_recipe(job, TUNING, folder / "search")
    assert value == max(v for _, state, v in events(folder, "finish") if state == "complete")
    assert recipe == job.recipe.model_copy(update=dict(events(folder, "start"))[number])
    assert (
        run(replace(job, recipe=recipe), tmp_path)[1].history[-1].metrics["val_macro_f1"] == value
    )


@pytest.mark.slow
def test_a_killed_search_ends_as_the_unbroken_one(unbroken, tmp_path):
    job, reference = unbroken
    # Forking saves importing torch again, but a process that has used a GPU can't fork.
    context = multiprocessing.get_context("fork" if find_device().kind == "cpu" else "spawn")
    child = context.Process(target=search, args=(job, tmp_path, TUNING, kill_in_the_third_trial))
    child.start()
    child.join()
    assert child.exitcode == -signal.SIGKILL
    with (tmp_path / "search" / "trials.journal").open("a") as journal:
        journal.write('{"op_code": 6, "wor')  # as if the kill had come in mid-write
    search(job, tmp_path)
    for kind in ("epoch", "finish"):
        assert events(tmp_path, kind) == events(reference, kind)
    starts = events(reference, "start")
    assert events(tmp_path, "start") == starts[:3] + starts[2:]
    assert len({params["lr"] for _, params in starts}) == TUNING.trials


@pytest.mark.slow
def test_searchers_at_once_finish_each_trial_once(unbroken, tmp_path, instant):
    all_busy = threading.Barrier(3, timeout=60)

    def meet(event):
        if event[0] == "start" and event[1] < 3:
            all_busy.wait()

    arguments = (unbroken[0], tmp_path, TUNING, meet)
    threads = [threading.Thread(target=search, args=arguments) for _ in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert sorted(number for number, *_ in events(tmp_path, "finish")) == list(range(7))
    assert len({params["lr"] for _, params in events(tmp_path, "start")}) == 7


@pytest.mark.slow
@pytest.mark.parametrize("prune", [True, False])
def test_trials_below_the_median_are_pruned(unbroken, tmp_path, instant, prune):
    search(unbroken[0], tmp_path, TUNING.model_copy(update={"trials": 12, "prune": prune}))
    complete, pruned = [], 0
    for number, state, value in events(tmp_path, "finish"):
        weak = len(complete) >= 3 and value < torch.tensor(complete).quantile(0.5)
        assert state == ("pruned" if weak and prune else "complete")
        assert ((number, 2) in events(tmp_path, "epoch")) == (state == "complete")
        complete += [value] if state == "complete" else []
        pruned += state == "pruned"
    assert (pruned > 0) == prune


@pytest.mark.slow
def test_the_budget_can_be_raised_but_the_search_cannot_change(unbroken, tmp_path, instant):
    job = unbroken[0]
    for trials in (2, 2, 4):
        search(job, tmp_path, TUNING.model_copy(update={"trials": trials}))
    assert [number for number, _ in events(tmp_path, "start")] == [0, 1, 2, 3]
    assert best_recipe(job, TUNING.model_copy(update={"trials": 1}), tmp_path / "search")[2] == 0
    with pytest.raises(InputError, match="other settings or data"):
        search(replace(job, seed=1), tmp_path)
    journal = tmp_path / "search" / "trials.journal"
    journal.write_bytes(b"#" + journal.read_bytes())
    with pytest.raises(InputError, match="is damaged"):
        search(job, tmp_path)


@pytest.mark.slow
def test_ranges_follow_the_type_of_their_key(unbroken, tmp_path, instant):
    space = {
        "batch_size": {"low": 2.0, "high": 9},
        "unfreeze": {"low": 0, "high": 1},
        "patience": {"choices": [None, 2]},
    }
    search(unbroken[0], tmp_path, Tuning(space=space, trials=3))
    for _, params in events(tmp_path, "start"):
        assert isinstance(params["batch_size"], int) and 0 < params["unfreeze"] < 1


@pytest.mark.slow
def test_a_trial_that_turns_nan_fails_alone(unbroken, tmp_path):
    job, settings = unbroken[0], Tuning(space={"lr": {"choices": [1e30, 1e-3]}}, trials=5)
    search(job, tmp_path, settings)
    rates = dict(events(tmp_path, "start"))
    endings = {(rates[number]["lr"], state) for number, state, _ in events(tmp_path, "finish")}
    assert endings == {(1e30, "failed"), (1e-3, "complete")}
    assert best_recipe(job, settings, tmp_path / "search")[0].lr == 1e-3


def test_a_search_without_a_sound_trial_has_no_best_recipe(unbroken, tmp_path, capsys):
    settings = Tuning(space={"head_epochs": {"low": 10, "high": 20}}, trials=2)
    search(unbroken[0], tmp_path, settings)
    assert "Raise `epochs`" in capsys.readouterr().err
    with pytest.raises(StageError, match="none of its 2 tuning trials"):
        best_recipe(unbroken[0], settings, tmp_path / "search")


def test_a_trial_is_judged_once_on_each_epoch_though_it_repeats_some(
    unbroken, tmp_path, monkeypatch
):
    def train(job, checkpoint, scratch, cache, on_epoch):
        for number in (1, 2, 1, 3):  # as after resuming from an earlier save
            on_epoch(Epoch(number, {"val_macro_f1": 0.5}))
        return Outcome((Epoch(1, {"val_macro_f1": 0.5}),), 1, 0, 0, "cpu", "float32", 0)

    asked = []
    monkeypatch.setattr(tuning, "train", train)
    monkeypatch.setattr(tuning.optuna.Trial, "should_prune", lambda trial: asked.append(trial))
    search(unbroken[0], tmp_path, TUNING.model_copy(update={"trials": 1, "prune": True}))
    assert len(asked) == 2  # the last epoch is never pruned
