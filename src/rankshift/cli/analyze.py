from pathlib import Path
from typing import Annotated

from rankshift.cli.tools import command_for
from rankshift.config.analysis import Options
from rankshift.options import Flag, Names, option_model
from rankshift.tools.options import GateOptions, OutputOptions


@option_model
class AnalyzeOptions(Options, GateOptions, OutputOptions):
    """Rank registered versions from any studies in an MLflow store.

    It needs only MLFLOW_TRACKING_URI, and refuses versions that were scored on different data.

    \b
    Example:
      rankshift analyze --filter "tags.current = 'true' and tags.source = 'site-a'" --out joint
    """

    filter: Annotated[str, Flag("An MLflow filter on registered versions.", "TEXT")] = (
        "tags.current = 'true'"
    )
    targets: Annotated[Names, Flag("By default all.", "NAME", "--target", many=True)] = ()


def _analyze(options: AnalyzeOptions) -> None:
    from rankshift.pipeline.commands.collect import analyze_versions
    from rankshift.tracking.address import existing_store

    assert options.out is not None
    store, analysis = existing_store(Path.cwd()), options.part(Options)
    figures = not options.no_figures
    found = analyze_versions(store, options.filter, options.targets, analysis, options.out, figures)
    found.check(options)


command = command_for("analyze", AnalyzeOptions, _analyze)
