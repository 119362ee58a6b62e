from types import SimpleNamespace

import pytest

from rankshift.pipeline.commands.collect import _with_unique_names
from rankshift.pipeline.scoring import ScoredCell


@pytest.mark.parametrize(
    ("experiments", "names"),
    [
        (["low"], ["m"]),
        (["", "low", "high"], ["m", "m (low)", "m (high)"]),
        (["", "", "low"], ["m (000000)", "m (111111)", "m (low)"]),
        (["low", "low"], ["m (low, 000000)", "m (low, 111111)"]),
    ],
)
def test_a_hash_tells_only_those_variants_apart_that_no_experiment_does(experiments, names):
    versions = [
        SimpleNamespace(study="s", tags={"dvc.experiment": name} if name else {})
        for name in experiments
    ]
    shared = {"model": "m", "title": None, "fold": "0", "seed": "0"}
    cells = [
        ScoredCell(shared | {"definition": str(n) * 24}, None, f"version {n}")
        for n in range(len(versions))
    ]
    assert [cell.document["model"] for cell in _with_unique_names(versions, cells)] == names
