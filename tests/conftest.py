import os
from pathlib import Path

import pytest
from hypothesis import settings

import rankshift  # noqa: F401  (switches telemetry off before any library loads)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def reference_data():
    """Real frames, labels and expected values, which the project may not ship."""
    folder = os.environ.get("RANKSHIFT_REFERENCE_DATA")
    if not folder:
        pytest.skip("RANKSHIFT_REFERENCE_DATA is not set")
    return Path(folder).resolve()
