"""Analysing any versions that an MLflow filter finds, from whichever studies made them."""

import re
import tempfile
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from rankshift.analysis.results import Results
from rankshift.analysis.run import analyze
from rankshift.analysis.training_facts import Development
from rankshift.config.analysis import Options
from rankshift.errors import InputError, suggest
from rankshift.output import OutputFolder
from rankshift.pipeline.scoring import ScoredCell, to_evidence
from rankshift.pipeline.stages.answer_file import print_answer
from rankshift.pipeline.stages.development import of_runs
from rankshift.pipeline.stages.registered import scored_cell
from rankshift.report.answer import answer
from rankshift.report.context import Context
from rankshift.report.wording import in_words
from rankshift.tools.compare.tool import Comparison
from rankshift.tracking.address import redact
from rankshift.tracking.connection import connect
from rankshift.tracking.registry import Version, current_params, find_versions


def analyze_versions(
    uri: str, condition: str, targets: Sequence[str], options: Options, out: Path, figures: bool
) -> Comparison:
    """Writes tables and a report to `out`, for the versions that meet the filter `condition`.

    With no `targets`, all are used.
    """
    output = OutputFolder(out, Results.outputs())
    with tempfile.TemporaryDirectory() as scratch, connect(uri) as store:
        # A final model has trained on the held-out items, and is no further fold of its model.
        versions = [v for v in find_versions(store, condition) if "final" not in v.tags]
        if not versions:
            raise InputError(
                f"no version in {redact(uri)} meets the filter {condition}\n"
                "  Look up the names and tags in the MLflow UI."
            )
        if unfinished := [v.uri for v in versions if "rankshift.scoring" not in v.tags]:
            raise InputError(f"{unfinished[0]} has no predictions yet\n  Run its study again.")
        cells = [scored_cell(store, v, _scoring(v, condition), Path(scratch)) for v in versions]
        cells = _with_unique_names(versions, cells)
        evidence = to_evidence(_on_targets(cells, targets))
        params = [current_params(store, version.run_id) for version in versions]
    if any(target.findings for target in evidence.targets):
        options = replace(options, findings=True)
    results = in_words(analyze(evidence, options))
    used = {version.uri: version.tags["rankshift.checkpoint"] for version in versions}
    methods = {"Query": {"filter": condition}, "Checkpoints (SHA-256)": used}
    models = of_runs(zip((cell.document for cell in cells), params, strict=True))
    ranked = [model for model in models if model.model in set(results.models["model"])]
    development = Development(ranked, of_findings=options.findings)
    context = Context(methods=methods, development=development)
    comparison = Comparison(**vars(results), context=context)
    comparison.deliver(output, figures)
    print_answer(answer(results), out)
    return comparison


def _scoring(version: Version, condition: str) -> str:
    """A variant may score a shared cell on other targets: a filter that names it gets those."""
    for tag in re.findall(r"variant\.[\w-]+", condition):
        if f"rankshift.{tag}" in version.tags:
            return version.tags[f"rankshift.{tag}"]
    return version.tags["rankshift.scoring"]


def _with_unique_names(
    versions: Sequence[Version], cells: Sequence[ScoredCell]
) -> list[ScoredCell]:
    """Cells form one model only if they share a study, a name and their settings."""
    several_studies = len({version.study for version in versions}) > 1
    definitions: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)
    for version, cell in zip(versions, cells, strict=True):
        made_by = definitions[version.study, cell.document["model"]]
        made_by.setdefault(cell.document["definition"], version.tags.get("dvc.experiment", ""))
    named = []
    taken: dict[tuple[str, str, str], str] = {}
    for version, cell in zip(versions, cells, strict=True):
        document = cell.document
        name = f"{version.study}/{document['model']}" if several_studies else document["model"]
        name += _suffix(document["definition"], definitions[version.study, document["model"]])
        other = taken.setdefault((name, document["fold"], document["seed"]), cell.origin)
        if other != cell.origin:
            raise InputError(
                f"{other} and {cell.origin} are both {name}, fold {document['fold']}, seed "
                f"{document['seed']}\n  Narrow the filter, as with: tags.current = 'true'"
            )
        title = document["title"] if name == document["model"] else None
        named.append(replace(cell, document={**document, "model": name, "title": title}))
    return named


def _suffix(definition: str, made_by: Mapping[str, str]) -> str:
    """What tells a model's variants apart: the DVC experiment that first made each, or a hash.

    `made_by` has that experiment for each of the model's definitions, and "" for a plain run.
    """
    if len(made_by) == 1:
        return ""
    experiment = made_by[definition]
    is_shared = list(made_by.values()).count(experiment) > 1
    details = ", ".join(filter(None, [experiment, definition[:6] * is_shared]))
    return f" ({details})" if details else ""


def _on_targets(cells: Sequence[ScoredCell], chosen: Sequence[str]) -> list[ScoredCell]:
    scored: dict[str, set[str]] = defaultdict(set)
    for cell in cells:
        scored[cell.document["model"]].update(entry["name"] for entry in cell.document["targets"])
    # As in a study, a model that was trained elsewhere may be scored on some targets only.
    elsewhere = {cell.document["model"] for cell in cells if not cell.document["fold"]}
    known = sorted(set().union(*scored.values()))
    for name in chosen or known:
        if name not in known:
            raise InputError(f"no version was scored on '{name}'\n  {suggest(name, known)}")
        if missing := [
            m for m, names in scored.items() if name not in names and m not in elsewhere
        ]:
            raise InputError(
                f"these versions were scored on different data: {missing[0]} has no target {name}\n"
                "  Narrow the filter, or name the targets that all have with --target."
            )
    kept = []
    for cell in cells:
        entries = [e for e in cell.document["targets"] if e["name"] in (chosen or known)]
        kept.append(replace(cell, document={**cell.document, "targets": entries}))
    return kept
