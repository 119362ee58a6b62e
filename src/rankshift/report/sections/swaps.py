"""Why scores and ranks change between targets: the class mix, the classes, and example frames."""

from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path

from rankshift.analysis.results import TIE
from rankshift.analysis.reversals import PAIR_COLUMNS, largest_first
from rankshift.report.blocks import Block, Folded, Gallery, Heading, Picture
from rankshift.report.figures.rows import strips
from rankshift.report.view import ReportView
from rankshift.report.words import listing

MAX_REVERSALS, MAX_TARGET_PAIRS = 30, 6


def reversals(view: ReportView) -> Iterator[Block]:
    if (swaps := view.rows("reversals")).empty:
        return
    if len(shown := largest_first(swaps).head(MAX_REVERSALS)):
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
            "Carried by": [listing(classes.split(TIE)) for classes in shown["classes"]],
        }
        caption = (
            f"The largest reversals in {view.measure}: swaps in which both differences are beyond "
            "noise, allowing for all pairs and sites. “Equal mix” repeats the test as if each "
            "class were as common at both sites."
        )
        if view.is_yes_no:
            del columns["Carried by"]
        else:
            caption += (
                " The classes named make up two thirds of the swing or more; reversal_classes.csv "
                "has each one's part."
            )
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
        f"From {a} to {b}": pair.rename(columns=series).melt("model", [*series.values()], "series")
        for (a, b), pair in list(by_pair)[:MAX_TARGET_PAIRS]
    }
    draw = partial(strips, view.models, panels, f"Change in {view.measure}")
    figure = view.figure("gaps", draw, caption)
    columns = {"From": means["target_a"], "To": means["target_b"]}
    columns |= {title: means[name] for name, title in series.items()}
    yield view.table("gaps", columns, f"{caption} These are means over the models.")
    yield Folded("The gaps of each model", figure)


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
