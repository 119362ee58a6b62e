"""A small search that writes down all it does."""

import json
import os
import signal
from contextlib import contextmanager
from types import SimpleNamespace

from rankshift.config.recipes import Tuning
from rankshift.training.tuning.search import run_trials
from support.training_jobs import small_job

TUNING = Tuning(space={"lr": {"low": 1e-5, "high": 1e-1, "log": True}}, trials=7)


def search_job(folder):
    return small_job(folder, counts=(4, 4, 4), epochs=3, batch_size=4)


def search(job, folder, tuning=TUNING, on_event=lambda event: None):
    def note(*event):
        with (folder / "events").open("a") as stream:
            stream.write(json.dumps(event) + "\n")
        on_event(event)

    @contextmanager
    def observe(number, params):
        note("start", number, params)
        yield SimpleNamespace(
            epoch=lambda epoch: note("epoch", number, epoch.number),
            finish=lambda state, value: note("finish", number, state, value),
        )

    folder.mkdir(exist_ok=True)
    run_trials(job, tuning, folder / "search", folder / "cache", observe)


def events(folder, kind):
    records = map(json.loads, (folder / "events").read_text().splitlines())
    return [tuple(event[1:]) for event in records if event[0] == kind]


def kill_in_the_third_trial(event):
    if event == ("epoch", 2, 2):
        os.kill(os.getpid(), signal.SIGKILL)
