"""Why scores and ranks change between targets: the class mix, the classes, and example frames."""

from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path

import pandas as pd

from rankshift.analysis.results import TIE
from rankshift.analysis.reversals import PAIR_COLUMNS, largest_first
from rankshift.analysis.suspects import CONSTANT
from rankshift.report.blocks import Block, Folded, Gallery, Heading, Picture
from rankshift.report.figures.rows import strips
from rankshift.report.view import ReportView
from rankshift.report.words import class_name, count, listing, plural

MAX_REVERSALS, MAX_TARGET_PAIRS = 30, 6


def reversal_summary(view: ReportView) -> str:
    """How many swaps are beyond noise, their likely cause, and which are left out. May be ""."""
    swaps = view.rows("reversals")
    sure = swaps[swaps["significant"].astype(bool)]
    if swaps.empty:
        return ""
    if sure.empty:
        opening = "No swap of two models is shown to be beyond noise."
        return " ".join([opening, *_left_out(view, swaps[swaps["unreliable"].astype(bool)], sure)])
    sentences = [f"The order of {count(_pairs(sure), 'pair')} of models reverses beyond noise."]
    for model, rows in sure[sure["suspect"] != ""].groupby("suspect", sort=False):
        sentences.append(_suspect(view, str(model), _pairs(rows), _pairs(sure)))
    sound = sure[sure["suspect"] == ""]
    sentences += _at_equal_mix(view, sound, are_all=len(sound) == len(sure))
    return " ".join([*sentences, *_left_out(view, swaps, sure)])


def _pairs(rows: pd.DataFrame) -> int:
    return len(_pair_set(rows))


def _pair_set(rows: pd.DataFrame) -> set[frozenset[str]]:
    return set(map(frozenset, zip(rows["model_a"].tolist(), rows["model_b"].tolist(), strict=True)))


def _suspect(view: ReportView, model: str, pairs: int, of: int) -> str:
    (row,) = view.rows("suspects", model=model).head(1).itertuples()
    odd = "makes no error"
    if row.kind == CONSTANT:
        odd = f"answers {class_name(row.label)} for {row.called:,.0f} of {row.items:,} "
        odd += view.nouns.items
    share = (
        "It involves" if of == 1 else f"{pairs:,} of them {'involves' if pairs == 1 else 'involve'}"
    )
    return f"{share} {model}, which {odd} at {row.target}: those predictions are the likely cause."


def _at_equal_mix(view: ReportView, sure: pd.DataFrame, are_all: bool) -> Iterator[str]:
    if sure["equal_mix_a"].isna().all():
        return
    them = "them" if are_all else f"the other {_pairs(sure):,}"
    if remaining := _pairs(sure[sure["survives_equal_mix"].to_numpy(bool)]):
        which = f"For {remaining:,} of {them}, it"
        if remaining == _pairs(sure):
            which = "It" if are_all else f"For {them}, it"
        yield (
            f"{which} still reverses if each class is made as common at both sites, so those "
            "models behave differently within classes."
        )
    elif "class_mix" in set(view.results.caveats["kind"]):
        yield (
            f"None of {them} remains at an equal class mix, so the sites' different class mix may "
            "be the whole cause."
        )
    else:
        yield f"At an equal class mix, none of {them} remains beyond noise."


def _left_out(view: ReportView, swaps: pd.DataFrame, sure: pd.DataFrame) -> Iterator[str]:
    unjudged = swaps[swaps["unreliable"].astype(bool)]
    untested = _pair_set(unjudged) - _pair_set(sure)
    kinds = []
    if noise := len(_pair_set(swaps) - _pair_set(sure) - untested):
        kinds.append(f"{count(noise, 'pair')} whose swap is within noise")
    if untested:
        scores = view.rows("scores")
        marked = set(scores["model"][scores["unreliable"].astype(bool)]) & set().union(*untested)
        whose = [model for model in view.models if model in marked]
        because = f" of {listing(whose)}" if 0 < len(whose) < len(view.models) else ""
        kinds.append(
            f"{count(len(untested), 'pair')} whose swap, however large, can't be tested, as "
            f"intervals{because} are unreliable"
        )
    if kinds:
        yield f"This section leaves out {', and '.join(kinds)}. reversals.csv has every swap."


def reversals(view: ReportView) -> Iterator[Block]:
    if (swaps := view.rows("reversals")).empty:
        return
    sure = largest_first(swaps)
    if len(shown := sure.head(MAX_REVERSALS)):
        columns = {
            "Model": shown["model_a"],
            "Against": shown["model_b"],
            "Leads on": shown["target_a"],
            "Lead": shown["difference_a"],
            "Trails on": shown["target_b"],
            "Lag": -shown["difference_b"],
            "Lead, equal mix": shown["equal_mix_a"],
            "Lag, equal mix": -shown["equal_mix_b"],
            "Survives": shown["survives_equal_mix"]
            .astype(bool)
            .where(shown["equal_mix_a"].notna()),
            "Carried by": [
                f"the predictions of {suspect}" if suspect else listing(classes.split(TIE))
                for suspect, classes in zip(shown["suspect"], shown["classes"], strict=True)
            ],
        }
        caption = (
            f"The largest reversals in {view.measure}: swaps in which both differences are beyond "
            "noise, allowing for all pairs and sites."
        )
        if view.task in ("classes", "yes_no"):
            caption += (
                " “Equal mix” repeats the test as if each class were as common at both sites."
            )
        else:
            del columns["Lead, equal mix"], columns["Lag, equal mix"], columns["Survives"]
        if view.is_yes_no:
            del columns["Carried by"]
        else:
            caption += (
                f" The {plural(view.class_noun)} named make up two thirds of the swing or more; "
                "reversal_classes.csv has each one's part."
            )
        if (more := len(sure) - len(shown)) > 0:
            caption += f" reversals.csv has {more:,} more."
        table = view.table("reversals", columns, caption)
        yield table if len(shown) <= 5 else Folded("The largest reversals", [table])


def gaps(view: ReportView) -> Iterator[Block]:
    rows = view.rows("gaps").dropna(subset="class_mix")
    if rows.empty:
        return
    series = {"gap": "Whole gap", "class_mix": "Class mix", "within_classes": "Within classes"}
    by_pair = rows.groupby(["target_a", "target_b"], sort=False)
    means = by_pair[list(series)].mean().reset_index()
    caption = (
        f"The change in {view.measure} from one site to another, split into what comes from "
        "how common each class is (the class mix), and from how the model does within classes. "
        "A missing class counts as mix."
    )
    panels = {
        f"From {a} to {b}": _stacked(pair, series)
        for (a, b), pair in list(by_pair)[:MAX_TARGET_PAIRS]
    }
    draw = partial(strips, view.models, panels, f"Change in {view.measure}")
    figure = view.figure("gaps", draw, caption)
    columns = {"From": means["target_a"], "To": means["target_b"]}
    columns |= {title: means[name] for name, title in series.items()}
    yield view.table("gaps", columns, f"{caption} These are means over the models.")
    yield Folded("The gaps of each model", figure)


def _stacked(rows: pd.DataFrame, series: Mapping[str, str]) -> pd.DataFrame:
    """The columns `series` one below the other, each under its title."""
    points = [
        (model, title, value)
        for name, title in series.items()
        for model, value in zip(rows["model"], rows[name], strict=True)
    ]
    return pd.DataFrame(points, columns=["model", "series", "value"], dtype=object)


def disagreements(view: ReportView, images: Mapping[str, Mapping[str, Path]]) -> Iterator[Block]:
    """`images` has each target's image files by item."""
    for _, pair in view.rows("disagreements").groupby(PAIR_COLUMNS, sort=False):
        rows = []
        for (target, leader, other), items in pair.groupby(
            ["target", "leader", "other"], sort=False
        ):
            files = images.get(target, {})
            if pictures := [
                Picture(files[row.item], f"{row.label}, not {row.other_predicts}")
                for row in items.itertuples()
                if row.item in files
            ]:
                rows.append((f"{target}: {leader} is right, {other} wrong", pictures))
        if rows:
            yield Heading(f"Where {pair['model_a'].iloc[0]} and {pair['model_b'].iloc[0]} disagree")
            yield Gallery(rows, "Under each is its true class, then the wrong answer.", 96)
