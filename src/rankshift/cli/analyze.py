from pathlib import Path
from typing import Any

import click

from rankshift.cli.analysis_flags import analysis_flags


@click.command("analyze")
@click.option(
    "--filter",
    "condition",
    default="tags.current = 'true'",
    show_default=True,
    help="An MLflow filter on registered versions.",
)
@click.option("--target", "targets", metavar="NAME", multiple=True, help="[default: all]")
@click.option("--metric", default="macro_f1", show_default=True, help="The one to lead with.")
@click.option("--resamples", default=2000, show_default=True, type=click.IntRange(20, 100_000))
@click.option("--seed", default=0, show_default=True, type=click.IntRange(0))
@click.option("--positive", metavar="CLASS", multiple=True, help="A class that counts as positive.")
@click.option("--negative", metavar="CLASS", multiple=True, help="Or one that is negative.")
@analysis_flags
@click.option("--no-figures", is_flag=True, help="Write a report of words and tables only.")
@click.option("--out", required=True, type=click.Path(file_okay=False, path_type=Path))
def command(
    condition: str, targets: tuple[str, ...], no_figures: bool, out: Path, **analysis: Any
) -> None:
    """Rank registered versions from any studies in an MLflow store.

    It needs only MLFLOW_TRACKING_URI, and refuses versions that were scored on different data.

    \b
    Example:
      rankshift analyze --filter "tags.current = 'true' and tags.source = 'site-a'" --out joint
    """
    from rankshift.analysis.evidence import Options
    from rankshift.analysis.option_checks import check_options
    from rankshift.pipeline.commands.collect import analyze_versions
    from rankshift.tracking.address import existing_store

    options = Options(**analysis)
    check_options(options)
    analyze_versions(existing_store(Path.cwd()), condition, targets, options, out, not no_figures)
