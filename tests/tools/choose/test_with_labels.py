import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from PIL import Image
from sklearn import metrics
from support.browser import check_report, open_page
from support.unlabelled_sites import CLASSES, draw_site

import rankshift
from rankshift.analysis.evidence import Evidence, Model, Predictions, Target
from rankshift.cli.main import main
from rankshift.config.analysis import Options
from rankshift.tools.choose.analysis import Background, make_choice
from rankshift.tools.choose.answers import labelled_items
from rankshift.tools.choose.asking import draw_round, item_values
from rankshift.tools.choose.labelling import Labelling
from rankshift.tools.choose.pool import make_pool
from rankshift.tools.choose.request import Request
from rankshift.tools.choose.sample_estimates import estimate, impute
from rankshift.tools.choose.vote import take_vote


def asked_and_answered(site, count, out, **options):
    form = rankshift.choose(
        site.predictions, ask=count, out=out, no_figures=True, **options
    ).to_label
    return rankshift.choose(
        site.predictions, answers=site.answers(form), out=out, no_figures=True, **options
    )


def command(folder, *arguments, status=0):
    given = ["choose", folder / "predictions", "--no-figures", "--out", folder / "out", *arguments]
    result = CliRunner().invoke(main, list(map(str, given)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


@pytest.mark.slow
@pytest.mark.parametrize("metric", ["macro_f1", "mauroc", "weighted_f1", "ppv"])
def test_with_every_item_answered_the_scores_are_those_of_compare(metric, tmp_path):
    site = draw_site(items=150)
    site.predictions["m0", "", 1] = draw_site(items=150, skills=[1]).predictions["m0"]
    options = {"group": "patient", "negative": "normal", "threshold": 0.3, "metric": metric}
    asked_and_answered(site, 40, tmp_path, items=site.truth, **options)
    found = asked_and_answered(site, 500, tmp_path, items=site.truth, **options)
    scores = rankshift.compare(
        {"site": (site.truth, site.predictions)}, resamples=1, **options
    ).scores
    both = found.estimates.merge(scores, on=["model", "metric"])
    assert set(both["metric"]) >= {
        metric,
        "mcc",
        "balanced_accuracy",
        "auroc",
        "sensitivity",
        "specificity",
    }
    assert both["value_x"].to_numpy() == pytest.approx(both["value_y"].to_numpy(), abs=1e-9)
    assert (both["low_items"] == both["high_items"]).all()
    widths = (both["high_x"] - both["low_x"]) / (both["high_y"] - both["low_y"])
    # `compare` also varies the seeds of m0.
    assert widths[both["model"] != "m0"].between(0.6, 1.4).all()


@pytest.mark.slow
def test_classes_that_are_absent_or_outside_the_space_count_as_in_compare(tmp_path):
    site = draw_site(items=120)
    site.truth["label"] = site.truth["label"].replace({"ulcer": "bubbles", "normal": "healthy"})
    (tmp_path / "space.yaml").write_text(
        "classes: {normal: [healthy], bleeding: [], ulcer: []}\nignore: [bubbles]"
    )
    found = asked_and_answered(site, 120, tmp_path / "out", labels=tmp_path / "space.yaml")
    scores = rankshift.compare(
        {"site": (site.truth, site.predictions)}, labels=tmp_path / "space.yaml", resamples=1
    ).scores
    both = found.estimates.merge(scores.query("space == 'space'"), on=["model", "metric"])
    assert len(both) == 15
    assert both["value_x"].to_numpy() == pytest.approx(both["value_y"].to_numpy(), abs=1e-9)


@pytest.mark.slow
def test_over_many_samples_of_two_rounds_scores_have_no_bias_and_intervals_cover():
    site = draw_site(items=1500)
    table = site.truth.assign(dataset="site", group=site.truth["patient"])
    cells = [
        Predictions(m, "site", "", CLASSES, t[list(CLASSES)].to_numpy())
        for m, t in site.predictions.items()
    ]
    pool = make_pool(
        Evidence([Target("site", {"": table})], list(map(Model, site.predictions)), cells),
        "site",
        Options(),
        None,
    )
    vote, labels = take_vote(pool), site.truth.set_index("item")["label"]
    true = [
        metrics.f1_score(labels, np.array(CLASSES)[c.scores.argmax(axis=1)], average="macro")
        for c in cells
    ]
    errors, covered, totals = [], [], []
    for seed in range(100):
        request, answers = Request.empty(pool), {}
        for _ in range(2):
            values = item_values(pool, vote, "macro_f1", request, answers)
            request = draw_round(pool, vote.top_class, values, request, 60, seed)
            answers = labels[request.asked_items].to_dict()
        labelled = labelled_items(answers, request, pool)
        found = estimate(pool, impute(vote, labelled), "macro_f1")
        low, high = found.interval(groups=False)
        errors.append(found.value - true)
        covered.append((low <= true) & (true <= high))
        totals.append((1 / labelled.chances[labelled.rows]).sum())
    assert np.mean(totals) == pytest.approx(1500, rel=0.02)
    assert np.abs(np.mean(errors, axis=0)).max() < 0.01
    assert 0.9 <= np.mean(covered) < 1


@pytest.mark.slow
def test_a_clear_winner_holds_and_a_mainstream_choice_fails(tmp_path):
    site = draw_site(skills=(9, 0.8, 0.8, 0.8), items=900)
    crowd = site.predictions["m1"][list(CLASSES)] + site.predictions["m2"][list(CLASSES)]
    for name in ("m1", "m2", "m3"):  # They now err together, and outvote the one that is right.
        mixed = (site.predictions[name][list(CLASSES)] + crowd) ** 3
        site.predictions[name][list(CLASSES)] = mixed.div(mixed.sum(axis=1), axis=0)
    verdict = asked_and_answered(site, 150, tmp_path).verdict.set_index("choice")
    assert verdict.loc["recommended", ["model", "status"]].tolist() == ["m0", "holds"]
    assert verdict.loc["no_labels", ["rival", "status"]].tolist() == ["m0", "fails"]


@pytest.mark.slow
def test_the_labels_said_to_settle_a_verdict_about_do(tmp_path):
    site = draw_site(skills=(2.2, 1.9, 1, 1), items=6000)
    first = asked_and_answered(site, 40, tmp_path).verdict.iloc[0]
    assert first["status"] == "unknown"
    assert 0 < first["more_labels"] < 6000
    second = asked_and_answered(site, int(first["more_labels"]), tmp_path).verdict.iloc[0]
    assert second["behind_high"] < first["behind_high"]


def verdicts_of_choose_and_compare(site, out, **options):
    """With every item answered."""
    chosen = asked_and_answered(site, len(site.truth), out, **options).verdict
    compared = rankshift.compare({"site": (site.truth, site.predictions)}, resamples=1, **options)
    return [
        table.query("choice == 'recommended'")[["model", "status", "note"]].iloc[0].tolist()
        for table in (chosen, compared.verdict)
    ]


@pytest.mark.slow
def test_a_model_under_two_names_has_no_rival_as_in_compare(tmp_path):
    site = draw_site(skills=(2,), items=200)
    site.predictions["m1"] = site.predictions["m0"].copy()
    expected = ["m0", "unknown", "there is no other model to compare it with"]
    assert verdicts_of_choose_and_compare(site, tmp_path) == [expected] * 2


@pytest.mark.slow
def test_a_model_that_predicts_one_class_is_no_rival_as_in_compare(tmp_path):
    site = draw_site(skills=(2, 2), items=200)
    site.predictions["m1"][list(CLASSES)] = 0.8, 0.1, 0.1
    expected = ["m0", "unknown", "every other model always predicts one class"]
    assert verdicts_of_choose_and_compare(site, tmp_path) == [expected] * 2


@pytest.mark.slow
def test_among_models_that_guess_none_holds_as_in_compare(tmp_path):
    site = draw_site(skills=(0, 0, 0), items=200)
    chosen, compared = verdicts_of_choose_and_compare(site, tmp_path, margin=0.5)
    assert chosen == compared
    assert chosen[1:] == ["unknown", "no model is shown to beat guessing"]


@pytest.mark.slow
def test_few_patients_never_give_holds(tmp_path):
    site = draw_site(skills=(5, 1, 1), patients=3)
    verdict = asked_and_answered(site, 200, tmp_path, items=site.truth, group="patient").verdict
    assert verdict.iloc[0][["status", "note"]].tolist() == [
        "unknown",
        "a class rests on too few patients or videos",
    ]


def test_a_long_video_gets_less_than_its_share_and_every_patient_is_reached(tmp_path):
    site = draw_site(items=2000, patients=20)
    site.truth.loc[:1199, "patient"] = "long"
    asked = rankshift.choose(
        site.predictions, items=site.truth, group="patient", ask=100, out=tmp_path
    ).asked
    counts = asked.merge(site.truth, on="item")["patient"].value_counts()
    assert len(counts) == 21
    assert counts["long"] < 50


@pytest.fixture
def asked(tmp_path):
    """A site with a request for 30 items, and its answers in answers.csv."""
    site = draw_site(items=200)
    site.write(tmp_path)
    command(tmp_path, "--ask", 30)
    site.answers(tmp_path / "out/to_label.csv").to_csv(tmp_path / "answers.csv", index=False)
    return site


@pytest.mark.slow
def test_faulty_answers_are_named_with_their_rows(asked, tmp_path):
    answers = pd.read_csv(tmp_path / "answers.csv")
    stranger = next(item for item in asked.truth["item"] if item not in set(answers["item"]))
    answers.loc[0, "item"], answers.loc[1, "label"] = stranger, "ulcr"
    answers.loc[30] = answers.loc[2, "item"], "(other)"
    answers.to_csv(tmp_path / "answers.csv", index=False)
    output = command(tmp_path, "--answers", tmp_path / "answers.csv", status=2)
    assert f"row 2: '{stranger}' was not asked for" in output
    assert "row 3: unknown class 'ulcr'\n  Did you mean 'ulcer'?" in output
    assert "row 32" in output


@pytest.mark.slow
def test_changed_predictions_and_items_are_refused(asked, tmp_path):
    answers = ["--answers", tmp_path / "answers.csv"]
    asked.predictions["m2"].loc[5, list(CLASSES)] = 0.2, 0.3, 0.5
    asked.write(tmp_path)
    assert "the predictions of m2 have changed" in command(tmp_path, *answers, status=2)
    assert "would score too high" in command(tmp_path, *answers, "--keep-request")
    asked.predictions = {name: table.iloc[1:] for name, table in asked.predictions.items()}
    asked.write(tmp_path)
    assert "'frame0000.png'" in command(tmp_path, *answers, "--keep-request", status=2)


@pytest.mark.slow
def test_answers_need_their_request(asked, tmp_path):
    (tmp_path / "out/request.parquet").write_bytes(b"PAR1")
    assert "is damaged" in command(tmp_path, "--answers", tmp_path / "answers.csv", status=2)
    (tmp_path / "out/request.parquet").unlink()
    assert "holds no request" in command(tmp_path, "--answers", tmp_path / "answers.csv", status=2)
    (tmp_path / "answers.csv").replace(tmp_path / "out/to_label.csv")
    assert "has no request" in command(tmp_path, "--ask", 5, status=2)


@pytest.mark.slow
def test_unanswered_items_are_counted(asked, tmp_path):
    answers = pd.read_csv(tmp_path / "answers.csv")
    answers.loc[:2, "label"] = ["", "", "Can't tell"]
    answers.iloc[:-1].to_csv(tmp_path / "answers.csv", index=False)
    output = command(tmp_path, "--answers", tmp_path / "answers.csv")
    assert '4 have no label (3 unanswered and 1 "can\'t tell"). That may bias' in output
    assert set(pd.read_csv(tmp_path / "out/choice.csv")["labels"]) == {26}


@pytest.mark.slow
def test_asking_again_adds_items_and_loses_no_label(asked, tmp_path):
    form = tmp_path / "out/to_label.csv"
    first = pd.read_csv(tmp_path / "answers.csv").assign(note="seen twice")
    first.to_csv(form, index=False)
    filled = form.read_bytes()
    assert "Give it as --answers" in command(tmp_path, "--ask", 20, status=2)
    command(tmp_path)
    assert form.read_bytes() == filled
    assert "unanswered" not in command(tmp_path, "--ask", 20, "--answers", form)
    assert (tmp_path / "out/to_label-before-1.csv").read_bytes() == filled
    second = pd.read_csv(form)
    assert second["item"].nunique() == 50
    assert second.iloc[:30].equals(first[["item", "label"]])
    asked.answers(second.iloc[30:]).to_csv(tmp_path / "new.csv", index=False)
    assert "From 50 labels" in command(tmp_path, "--answers", tmp_path / "new.csv")


@pytest.mark.slow
def test_answers_as_a_spreadsheet_saves_them_give_the_same_scores(tmp_path):
    site = draw_site(items=100, classes=("0", "1"))
    for table in (site.truth, *site.predictions.values()):
        table["item"] = table["item"].str[5:9]  # such as 0042, which a spreadsheet makes 42
    plain = asked_and_answered(site, 40, tmp_path)
    site.answers(plain.to_label).astype({"item": int, "label": float}).iloc[::-1].to_excel(
        tmp_path / "a.xlsx", index=False
    )
    assert rankshift.choose(
        site.predictions, answers=tmp_path / "a.xlsx", out=tmp_path
    ).choice.equals(plain.choice)


@pytest.mark.slow
def test_frames_are_labelled_in_the_browser_across_a_reload(tmp_path):
    classes = ("=1+1", "</script><b>", 'ulcer, "deep"')
    site = draw_site(items=60, classes=classes)
    site.write(tmp_path)
    (tmp_path / "frames").mkdir()
    for item, label in site.truth[["item", "label"]].to_numpy():
        colour = 255 * np.eye(3, dtype=int)[sorted(classes).index(label)]
        Image.new("RGB", (32, 32), tuple(colour)).save(tmp_path / "frames" / item)
    command(tmp_path, "--ask", 20, "--images", tmp_path / "frames")
    colour = """async (image) => {
        await image.decode();
        const canvas = new OffscreenCanvas(1, 1).getContext("2d");
        canvas.drawImage(image, 0, 0);
        return [...canvas.getImageData(0, 0, 1, 1).data].slice(0, 3);
    }"""
    with open_page(tmp_path / "out/label.html") as page:

        def press(key):
            page.wait_for_function("() => performance.now() - shownAt > KEY_MILLISECONDS")
            page.keyboard.press(key)

        for number in range(20):
            if number == 10:
                press("1")
                page.reload()
                press("Backspace")
            assert page.inner_text("h1") == f"Frame {number + 1} of 20"
            key = str(np.argmax(page.locator("#frame").evaluate(colour)) + 1)
            press("?" if number == 3 else key)
        press("1")
        shown = page.inner_text("body")
        with page.expect_download() as download:
            page.click("#save")
        download.value.save_as(tmp_path / "answers.csv")
    assert all(name in shown for name in classes)
    assert "m0" not in shown
    found = rankshift.choose(
        tmp_path / "predictions", answers=tmp_path / "answers.csv", out=tmp_path / "out"
    )
    expected = site.answers(found.asked)
    expected.loc[3, "label"] = "(can't tell)"
    assert list(found.asked["label"]) == list(expected["label"])
    assert "From 19 labels" in check_report(tmp_path / "out/report.html")


@pytest.mark.parametrize(("leaked", "status"), [(0, "holds"), (5, "holds"), (200, "unknown")])
def test_a_lead_that_rests_on_leaked_items_does_not_hold(leaked, status, tmp_path):
    site = draw_site(skills=(2.6, 0.5, 0.4), items=300)
    if leaked > 100:  # the weakest model remembers these
        hot = np.eye(3)[site.truth["label"].map(CLASSES.index)]
        site.predictions["m2"].loc[: leaked - 1, list(CLASSES)] = hot[:leaked]
        site.predictions["m0"].loc[: leaked - 1, list(CLASSES)] = np.roll(hot[:leaked], 1, axis=1)
    items = site.truth.assign(group=site.truth["patient"], dataset="d", label="")
    evidence = Evidence(
        targets=[Target("new", {"": items.assign(leaked=items.index < leaked)})],
        models=[Model(name) for name in site.predictions],
        predictions=[
            Predictions(name, "new", "", CLASSES, table[list(CLASSES)].to_numpy())
            for name, table in site.predictions.items()
        ],
    )
    pool = make_pool(evidence, "new", Options(), None)
    labelling, vote = Labelling(pool, tmp_path, Request.empty(pool)), take_vote(pool)
    labelling.ask(300, vote, "macro_f1", 0)
    labelling.answers = dict(site.truth[["item", "label"]].to_numpy())
    found = make_choice(pool, vote, labelling.request, labelling, Options(), Background())
    assert found.model == ("m2" if leaked > 100 else "m0")
    assert found.verdict["status"].iloc[0] == status
    marks = found.caveats.query("kind == 'leak'")["text"]
    assert [text.endswith("Without them, m0 leads.") for text in marks] == [True] * bool(leaked)
