"""A study's human readers."""

import pandas as pd
import pytest
from sklearn.metrics import f1_score

from rankshift.errors import InputError

pytestmark = pytest.mark.slow


def test_readers_are_scored_again_when_their_file_changes_and_nothing_trains(tiny):
    truth = pd.read_csv(tiny / "data/labels.csv").query("hospital == 'south'")
    calls = truth[["file"]].assign(expert=["a"] * 6 + list(truth["label"][6:]))
    (tiny / "readers").mkdir()
    calls.assign(expert="z").rename(columns={"expert": "label"}).to_csv(
        tiny / "readers/expert.csv", index=False
    )
    with tiny.editing() as params:
        params["analysis"]["readers"] = {"south": "readers"}
    with pytest.raises(InputError, match=r"expert\.csv, row 2.*unknown class 'z'"):
        tiny.plan()
    for labels in (calls["expert"], calls["expert"].replace("c", "b")):
        calls.assign(expert=labels).to_csv(tiny / "readers/expert.csv", index=False)
        assert tiny.rankshift("run").trained == []
        rows = tiny.table("reader_scores").query("metric == 'macro_f1'")
        expected = f1_score(truth["label"], labels, average="macro")
        assert list(rows["reader_value"]) == pytest.approx([expected] * 2)
