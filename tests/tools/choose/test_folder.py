"""What the folder of a request remembers, and what it never overwrites."""

import json
import shutil

import pandas as pd
import pyarrow.parquet as pq
import pytest
from PIL import Image
from support.unlabelled_sites import draw_site

import rankshift
from rankshift.output import RECORDS


@pytest.fixture
def site():
    return draw_site(skills=(5, 1, 1), items=300, patients=3)


@pytest.fixture
def choose(site, tmp_path):
    return lambda **given: rankshift.choose(
        site.predictions, out=tmp_path / "out", no_figures=True, **given
    )


def same(first, second):
    return all(table.equals(second.tables()[name]) for name, table in first.tables().items())


@pytest.mark.slow
def test_answers_items_and_patients_are_given_once(site, choose):
    items = site.truth.assign(item="frames/" + site.truth["item"])
    form = choose(items=items, group="patient", ask=120).to_label
    answers = form[["item"]].merge(items[["item", "label"]])
    in_full = choose(items=items, group="patient", answers=answers)
    assert (in_full.labels, in_full.groups, in_full.verdict["status"][0]) == (120, 3, "unknown")
    for given in ({}, {"answers": answers}, {"group": "patient"}, {"items": items[["item"]]}):
        again = choose(**given)
        assert same(again, in_full)
        assert again.group_name == "patient"
    more = choose(ask=10)
    assert (more.labels, len(more.asked), (more.to_label["label"] != "").sum()) == (120, 130, 120)


@pytest.mark.slow
def test_later_answers_add_and_correct_but_never_erase(site, choose):
    answers = site.answers(choose(ask=40).to_label)
    choose(answers=answers.assign(label=answers["label"][:25]))
    later = answers.assign(label=answers["label"][25:])
    later.loc[0, "label"] = "(other)"
    found = choose(answers=later)
    assert list(found.asked["label"]) == ["(other)", *answers["label"][1:]]
    assert "unanswered" not in set(found.caveats["kind"])


@pytest.mark.slow
def test_no_caveat_outlives_its_cause(site, choose, tmp_path):
    site.truth["patient"] = [f"p{number % 30}" for number in range(300)]
    answers = site.answers(choose(items=site.truth, group="patient", ask=60).to_label)
    choose(answers=answers.head(20))
    assert "unanswered" in (tmp_path / "out/caveats.csv").read_text()
    assert not choose(answers=answers).warnings
    assert not (tmp_path / "out/caveats.csv").exists()


@pytest.mark.slow
def test_a_request_of_format_1_keeps_the_answers_that_were_scored_with_it(site, choose, tmp_path):
    expected = choose(answers=site.answers(choose(ask=40).to_label))
    table = pq.read_table(path := tmp_path / "out/request.parquet")
    stored = json.loads(table.schema.metadata[b"rankshift"])
    old = {key: stored[key] for key in ("asked", "rounds", "fingerprints")}
    metadata = {"rankshift": json.dumps(old | {"format": 1, "answers": {}})}
    pq.write_table(table.replace_schema_metadata(metadata), path)
    shutil.rmtree(tmp_path / "out" / RECORDS)
    assert same(choose(), expected)


@pytest.mark.slow
def test_a_page_stays_only_while_it_shows_the_frames_that_wait(site, choose, tmp_path):
    (frames := tmp_path / "frames").mkdir()
    for item in site.truth["item"]:
        Image.new("RGB", (4, 4)).save(frames / item)
    page, answers = tmp_path / "out/label.html", site.answers(choose(ask=20, images=frames).asked)
    choose(answers=answers.head(10))
    assert page.exists()
    choose(ask=5)
    assert not page.exists()
    asked = choose(images=frames).asked
    assert page.exists()
    choose(answers=site.answers(asked), images=frames)
    assert not page.exists()


@pytest.mark.slow
def test_tables_that_someone_made_or_typed_in_are_not_replaced(site, choose, tmp_path):
    choose(ask=10)
    form, asked = tmp_path / "out/to_label.csv", tmp_path / "out/asked.csv"
    site.truth[["item"]].assign(label="").to_csv(form, index=False)
    with pytest.raises(rankshift.InputError, match=r"to_label\.csv is an input"):
        choose(items=form, ask=10)
    choose(ask=10)
    assert len(pd.read_csv(tmp_path / "out/to_label-before-1.csv")) == 300
    pd.read_csv(asked).assign(label="ulcer").to_csv(asked, index=False)
    with pytest.raises(rankshift.InputError, match=r"asked\.csv was edited"):
        choose(ask=10)
