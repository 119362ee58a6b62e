from dataclasses import replace

import pytest
from support.generated_evidence import analyze, evidence, items

from rankshift.config.analysis import Options
from rankshift.config.data import Space
from rankshift.datasets.spaces import build_space
from rankshift.report.answer import answer
from rankshift.report.label_spaces import explain_space
from rankshift.report.view import leading_view

pytestmark = pytest.mark.slow


def test_each_label_space_is_explained_and_the_answer_explains_its_own():
    tables = {"y": items("y").query("label != 'a'").reset_index(drop=True)}
    given = evidence({"x": {"ant": 2}, "y": {"ant": 2}}, tables=tables)
    three = build_space("three", Space(classes=["a", "b", "c"], ignore=["d"]), "")
    results = analyze(replace(given, spaces=[three]), Options(resamples=5))
    lead = leading_view(results)
    said = {space: " ".join(explain_space(lead.at(space))) for space in results.spaces}
    assert said["native"].startswith("“native” means each site's own classes")
    assert said["three"].endswith("labels are mapped. Scored here: a, b and c.")
    assert "in common, of the set “three”" in said["three-common"]
    assert said["three-common"].endswith("Scored here: b and c.")
    assert said[results.space] in answer(results)
