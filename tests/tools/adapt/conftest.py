import pytest


@pytest.fixture(autouse=True)
def fewer_fits(monkeypatch):
    """A result that several tests share is made before this, and so with the real numbers."""
    monkeypatch.setattr("rankshift.tools.adapt.with_labels.FOLDS", 3)
    monkeypatch.setattr("rankshift.tools.adapt.forecast.REPEATS", 2)
