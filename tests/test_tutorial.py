import re
from pathlib import Path

import pandas as pd
import pytest
from studies import Study, run

ROOT = Path(__file__).parents[1]


@pytest.mark.slow
def test_the_tutorial_runs_as_written(tmp_path):
    blocks = re.findall(
        r"```(sh|yaml)\n(.*?)```", (ROOT / "docs/tutorial.md").read_text(), re.DOTALL
    )
    (params,) = [text for kind, text in blocks if kind == "yaml"]
    assert len(params.splitlines()) == 10
    steps = [
        text if kind == "sh" else f"cat > params.yaml <<'END'\n{text}END" for kind, text in blocks
    ]
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    output = run(["bash", "-ec", "\n".join(steps)], tmp_path)

    study = Study(tmp_path / "clinic")
    assert len(output.trained) == 6
    scores = study.table("scores").query("metric == 'mauroc'")
    assert scores.groupby("target").size().to_dict() == {"north": 3, "south": 3}
    assert scores.query("target == 'north'")["value"].max() > 0.8
    assert len(pd.read_csv(study / "scores.csv")) == len(pd.read_csv(study / "data/labels.csv"))
