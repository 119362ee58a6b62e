"""What a report costs, against one plain Matplotlib figure per figure in it.

Run `python benchmarks/report.py [--long]`. The studies are made up: 3 targets, 2 folds, 2 seeds.
With --long, a study of 30 models in 2 label spaces is added.
"""

import sys
import time
from argparse import ArgumentParser
from collections.abc import Callable
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory

from matplotlib.figure import Figure

from rankshift.report.context import Context
from rankshift.report.ranking import write_report

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.report_studies import model_names, study


def seconds(work: Callable[..., object], *arguments: object) -> float:
    start = time.process_time()
    work(*arguments)
    return time.process_time() - start


def plain_figure(names: tuple[str, ...]) -> None:
    figure = Figure(layout="constrained")
    for axes in figure.subplots(1, 3, sharey=True):
        axes.errorbar(range(len(names)), names, xerr=1, fmt="o")
    figure.savefig(BytesIO(), format="svg")


def main(long: bool) -> None:
    studies = [(3, False), (18, False)]
    if long:
        studies.append((30, True))
    print("models  spaces  figures  seconds  without figures  page MB  plain Matplotlib / report")
    for models, spaces in studies:
        names = model_names(models)
        results = study(names, spaces=spaces)
        with TemporaryDirectory() as folder:
            out = Path(folder)
            bare = seconds(write_report, results, out, Context(figures=False))
            full = seconds(write_report, results, out)
            html = (out / "report.html").read_text(encoding="utf-8")
        figures = html.count("<svg")
        plain = figures * min(seconds(plain_figure, names) for _ in range(3))
        print(
            f"{models:6}  {len(results.spaces):6}  {figures:7}  {full:7.1f}  {bare:15.1f}  "
            f"{len(html) / 1e6:7.1f}  {plain / full:25.1f}"
        )


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--long", action="store_true")
    main(parser.parse_args().long)
