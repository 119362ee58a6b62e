import os

import pytest

from rankshift.training.idle_threads import limit_spinning


@pytest.mark.parametrize("chosen", [{"OMP_WAIT_POLICY": "ACTIVE"}, {"GOMP_SPINCOUNT": "5"}])
def test_a_users_own_choice_of_waiting_is_kept(monkeypatch, chosen):
    monkeypatch.setattr(os, "environ", dict(chosen))
    limit_spinning()
    assert os.environ == chosen
