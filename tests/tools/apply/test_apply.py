import json
import shutil

import pandas as pd
import pytest
from click.testing import CliRunner
from support.adapted_sites import keywords, shifted_site

import rankshift
from rankshift.cli.main import main

SITE = shifted_site(skills=(2, 2), items=150)


@pytest.fixture(scope="module")
def adapter(tmp_path_factory):
    """In a label space whose file is gone afterwards."""
    folder = tmp_path_factory.mktemp("adapter")
    (folder / "space.yaml").write_text("classes: {blood: [bleeding], normal: [], sore: [ulcer]}")
    rankshift.adapt(**keywords(SITE, 60), labels=folder / "space.yaml", out=folder / "out")
    (folder / "space.yaml").unlink()
    return folder / "out"


def each(change):
    return {name: change(table) for name, table in SITE.predictions.items()}


@pytest.mark.slow
@pytest.mark.parametrize("rows", [slice(None, None, -1), slice(7, 8)])
def test_items_get_the_same_decisions_in_any_batch_and_order(adapter, rows, tmp_path):
    later = each(lambda table: table.iloc[rows, ::-1])
    rankshift.apply(adapter, later, out=tmp_path / "d.csv", probabilities=tmp_path / "p.csv")
    for name, first in (("d", "decisions"), ("p", "probabilities")):
        found = pd.read_csv(tmp_path / f"{name}.csv").set_index("item")
        expected = pd.read_csv(adapter / f"{first}.csv").set_index("item")
        assert len(found) == len(later["m0"])
        pd.testing.assert_frame_equal(found, expected.loc[found.index, found.columns])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("later", "message"),
    [
        ({"m0": SITE.predictions["m0"], "new": SITE.predictions["m1"]}, "needs m1"),
        (each(lambda table: table.rename(columns={"ulcer": "polyp"})), "polyp|ulcer"),
        (each(lambda table: table.rename(columns={"ulcer": "sore"})), "has the class sore"),
        (each(lambda table: table[["item"]].assign(label="ulcer")), "now only labels"),
        (each(lambda table: table.replace(table["ulcer"][3], 40.0)), "and now logits"),
    ],
)
def test_other_models_or_classes_are_refused(adapter, later, message, tmp_path):
    with pytest.raises(rankshift.InputError, match=message):
        rankshift.apply(adapter, later, out=tmp_path / "decisions.csv")
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_a_damaged_or_newer_adapter_is_refused(adapter, tmp_path):
    file = shutil.copy(adapter / "adapter.json", tmp_path / "adapter.json")
    content = json.loads(file.read_text())
    for text, message in (
        ("{", "damaged"),
        (json.dumps(content | {"models": {}}), "damaged"),
        (json.dumps(content | {"format": 99}), "Upgrade"),
    ):
        file.write_text(text)
        with pytest.raises(rankshift.InputError, match=message):
            rankshift.apply(tmp_path, SITE.predictions)


@pytest.mark.slow
def test_one_models_bare_labels_need_not_show_every_class_later(tmp_path):
    labels = SITE.truth[["item", "label"]].rename(columns={"label": "predicted"})
    labels.iloc[::5, 1] = "normal"
    found = rankshift.adapt(**keywords(SITE, 60) | {"predictions": {"net": labels}}, out=tmp_path)
    later = {"march": labels[labels["predicted"] == "ulcer"]}
    with pytest.raises(rankshift.InputError, match="add model='net'"):
        rankshift.apply(tmp_path, later)
    decided = rankshift.apply(tmp_path, later, model="net")
    assert len(decided.merge(found.decisions)) == len(later["march"])


@pytest.mark.slow
def test_the_command_replaces_only_its_own_file(adapter, tmp_path):
    def call(out):
        line = ["apply", str(adapter), str(tmp_path / "predictions"), "--out", str(tmp_path / out)]
        return CliRunner().invoke(main, line, catch_exceptions=False).output

    SITE.write(tmp_path)
    assert "150 decisions" in call("new.csv") == call("new.csv")
    assert "was not written by this command" in call("items.csv")
    assert "is an input" in call("predictions/more.csv")
