"""benchmarks/busy_machine.py shows the effect on speed."""

import json
import os
import subprocess
import sys
import threading

import pytest
import torch

from rankshift.training.runtime.idle_threads import WAITING_VARIABLES, sharing_cores

# Counts the threads that Python didn't start, beyond those before PyTorch's first operation.
PROGRAM = """
import json, os, subprocess, sys, threading, time
os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
import torch
from rankshift.training.runtime import idle_threads

def native():
    return len(os.listdir("/proc/self/task")) - threading.active_count()

def wait_for(expected):
    end = time.monotonic() + 20
    while native() - before != expected and time.monotonic() < end:
        time.sleep(0.05)
    counts.append(native() - before)

before, counts = native(), []
torch.ones(2**20)
wait_for(1)
with idle_threads.sharing_cores():
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as busy:
        try:
            wait_for(2)
        finally:
            busy.kill()
    idle_threads.TOLERATED_CORES = 99  # other tests may keep this machine busy
    wait_for(1)
    idle_threads.TOLERATED_CORES = -99
    wait_for(2)
wait_for(1)
print(json.dumps([counts, threading.active_count()]))
"""


@pytest.mark.slow
def test_openmp_has_spare_threads_only_while_the_machine_is_busy():
    environment = {k: v for k, v in os.environ.items() if k not in WAITING_VARIABLES}
    environment["OMP_NUM_THREADS"] = "2"
    shown = subprocess.check_output([sys.executable, "-c", PROGRAM], env=environment)
    assert json.loads(shown) == [[1, 2, 1, 2, 1], 1]


@pytest.mark.parametrize("chosen", [None, "OMP_WAIT_POLICY", "GOMP_SPINCOUNT"])
def test_a_users_own_choice_of_waiting_is_kept(monkeypatch, chosen):
    monkeypatch.setattr(torch, "get_num_threads", lambda: 2)
    monkeypatch.setattr(os, "environ", {chosen: "1"} if chosen else {})
    before = threading.active_count()
    with sharing_cores():
        assert (threading.active_count() > before) == (chosen is None)
