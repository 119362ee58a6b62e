"""Computing the final model, registering it, and writing its folder."""

import json
from dataclasses import dataclass, replace
from pathlib import Path

from filelock import FileLock

from rankshift import __version__
from rankshift.analysis.decision_rule import RULE_FILE
from rankshift.analysis.event_rule import EVENT_RULE_FILE
from rankshift.analysis.results import Results
from rankshift.errors import RankshiftError, StageError
from rankshift.files import file_hash, write_json, write_text
from rankshift.installation import require_extra
from rankshift.output import OutputFolder, Outputs, has_text
from rankshift.pipeline.commands.finalize.adaptation import adaptation
from rankshift.pipeline.commands.finalize.final_model import FinalModel, plan_final
from rankshift.pipeline.commands.finalize.model_card import (
    CardFacts,
    model_card,
    score_lines,
    shipped_scores,
)
from rankshift.pipeline.commands.finalize.reference import describe_reference, final_reference
from rankshift.pipeline.commands.run import compute
from rankshift.pipeline.execution.cell_task import failure_of
from rankshift.pipeline.planning.input_files import input_files
from rankshift.pipeline.provenance import FINAL, version_tags
from rankshift.pipeline.scoring import to_evidence
from rankshift.pipeline.stages.analyze import analyze_evidence
from rankshift.pipeline.stages.decisions import asked_metrics
from rankshift.pipeline.stages.register import Registrar
from rankshift.pipeline.stages.registered import registered_cells
from rankshift.pipeline.store import CHECKPOINT, CellStore
from rankshift.pipeline.study_plan import cell_entry, checked_planner
from rankshift.pipeline.workspace import Workspace
from rankshift.process_settings import temporary_environment
from rankshift.progress import say, warn
from rankshift.readers.tables import write_table
from rankshift.tools.monitor.reference import REFERENCE_FILE
from rankshift.tracking import registry
from rankshift.tracking.address import tracking_uri
from rankshift.tracking.connection import connect
from rankshift.tracking.flavour import EVENT_RULE_TAG
from rankshift.tracking.runs import show_metrics
from rankshift.training.checkpoints.checkpoint import read_card
from rankshift.training.checkpoints.packing import make_standalone

ONNX, CARD, SCORES = "model.onnx", "model_card.md", "scores.csv"
OUTPUTS = Outputs(
    "finalize",
    {
        CARD: has_text(f"- SHA-256 of {CHECKPOINT}: "),
        **dict.fromkeys((CHECKPOINT, ONNX, RULE_FILE, EVENT_RULE_FILE, SCORES), Path.is_file),
        REFERENCE_FILE: Path.is_file,
    },
)


@dataclass(frozen=True)
class Shipped:
    uri: str
    scores: list[str]  # a sentence per target
    takes_clips: bool


def finalize(
    workspace: Workspace,
    name: str,
    out: Path,
    executor: str = "local",
    scheduler: str | None = None,
) -> Shipped:
    """Writes the model `name` to the folder `out`, and gives it the alias `final`."""
    uri = tracking_uri(workspace.home)
    with workspace.run_lock(), temporary_environment({}):
        planner = checked_planner(workspace)
        final, store = plan_final(planner, name), planner.store
        suffixes = tuple(Path(file).suffix for file in OUTPUTS.files)  # which spares the images
        inputs = [path for path in input_files(final.study, workspace) if path.endswith(suffixes)]
        output = OutputFolder(out, OUTPUTS, inputs)
        cell = final.cell
        if not cell.takes_clips:
            require_extra("onnx")
        for rule in final.rules:
            say(rule)
        for warning in final.audit.warnings:
            warn(f"{warning} They are left out of the scores.")
        if cell.is_outdated(store):
            raise StageError(f"a member of {name} was trained again\n  Run the study first.")
        if failures := compute(final.study, [cell], workspace, executor, scheduler):
            raise failure_of(failures)
        store.keep_final(name, [need.fingerprint for need in cell.with_needs])
        version, results = _register(final, workspace, uri)
        with output.writing() as folder:
            facts = _write_model(final, version, results, store, folder)
            fault = None if cell.takes_clips else _export_onnx(facts, folder)
            write_text(folder / CARD, model_card(facts, (folder / ONNX).exists()))
        _publish(facts, version, out, workspace, uri)
    if fault:
        raise StageError(
            *fault.faults, f"{out} has no {ONNX}. Its other files and the alias are in place"
        )
    return Shipped(f"models:/{version.study}@{FINAL}", score_lines(facts), cell.takes_clips)


def _register(
    final: FinalModel, workspace: Workspace, uri: str
) -> tuple[registry.Version, Results | None]:
    """The new version, and the analysis of the predictions on its run, if it has any."""
    study, name = final.study, final.study.settings.study.name
    with FileLock(workspace.lock_file("registry")), connect(uri, name) as mlflow:
        leaks = {"action": "exclude", "items": final.leaked}
        registrar = Registrar(workspace, mlflow, leaks, study)
        entry = registrar.ensure(cell_entry(study, final.cell))
        version = registrar.versions[entry["key"], entry["checkpoint"]]
    if not final.cell.parts:
        return version, None
    with registered_cells(uri, {"study": name, "cells": [entry]}) as cells:
        carried = final.threshold.carried if final.threshold else None
        evidence = replace(to_evidence(cells), carried=carried, carried_rules=final.event_rules)
        return version, analyze_evidence(
            study, replace(evidence, chosen_from=len(study.settings.ranked))
        )


def _write_model(
    final: FinalModel,
    version: registry.Version,
    results: Results | None,
    store: CellStore,
    folder: Path,
) -> CardFacts:
    checkpoint = folder / CHECKPOINT
    make_standalone(store.checkpoint(final.cell.fingerprint), checkpoint, store.backbones_dir)
    if results is not None:
        write_table(shipped_scores(results), folder / SCORES)
    record, tags = store.finished(final.cell.fingerprint), version_tags(store.workspace.home)
    identity = {
        "Registry version": version.uri,
        "Fingerprint": final.cell.fingerprint,
        f"SHA-256 of {CHECKPOINT}": file_hash(checkpoint),
        "Parameters": f"{record['outcome']['parameters']:,}",
        "Git commit of the study": tags.get("mlflow.source.git.commit", "none"),
        "rankshift": __version__,
    }
    rule = (
        final.threshold.rule(final.study, store, final.cell, results) if final.threshold else None
    )
    if rule:
        write_json(folder / RULE_FILE, rule.to_json())
    if final.event_rule:
        write_json(folder / EVENT_RULE_FILE, final.event_rule.to_json())
    if reference := final_reference(final, store, rule.to_json() if rule else None):
        reference.write(folder / REFERENCE_FILE)
    monitoring = describe_reference(reference, final.study.settings.group_noun)
    return CardFacts(
        final, read_card(checkpoint), results, identity, rule, adaptation(final, store), monitoring
    )


def onnx_metadata(facts: CardFacts) -> dict[str, str]:
    """What the ONNX file says of itself, besides its classes and inputs."""
    cell, info = facts.final.cell, facts.final.study.settings.study
    metadata = {"study": info.name, "model": cell.model, "fingerprint": cell.fingerprint}
    if site := cell.adapted_to:
        metadata |= {"adapted_to": site.target, "labels": str(site.count)}
    return metadata | ({"synthetic": "true"} if info.synthetic else {})


def _export_onnx(facts: CardFacts, folder: Path) -> RankshiftError | None:
    """The error, if it fails: a network that ONNX can't hold is still a final model."""
    from rankshift.training.inference.onnx_export import export_onnx

    cell = facts.final.cell
    say(f"writing {ONNX}")
    try:
        export_onnx(
            folder / CHECKPOINT,
            folder / ONNX,
            onnx_metadata(facts),
            trust_code=cell.has_code,
            rule=facts.rule,
        )
    except RankshiftError as error:
        path = str(folder / CHECKPOINT)
        return StageError(*(fault.replace(path, cell.model) for fault in error.faults))
    return None


def _publish(
    facts: CardFacts, version: registry.Version, out: Path, workspace: Workspace, uri: str
) -> None:
    names = CARD, SCORES, REFERENCE_FILE
    files = {f"{FINAL}/{name}": out / name for name in names if (out / name).exists()}
    heading = f"This version is {facts.final.cell.title}. Its scores:"
    lines = [heading, "", *(f"- {line}" for line in score_lines(facts))]
    if users_text := version.description.partition(heading)[0].strip():
        lines = [users_text, "", *lines]
    with FileLock(workspace.lock_file("registry")), connect(uri, version.study) as mlflow:
        mlflow.upload(version.artifacts, files, hard_link=False)
        registry.describe_version(mlflow, version, "\n".join(lines))
        registry.set_decision(mlflow, version, facts.rule.to_json() if facts.rule else None)
        of_events = json.dumps(rule.to_json()) if (rule := facts.final.event_rule) else None
        registry.tag_version(mlflow, version, EVENT_RULE_TAG, of_events)
        if facts.results is not None:
            run = mlflow.client.get_run(version.run_id)
            show_metrics(mlflow, run, asked_metrics(facts.results, facts.final.cell))
        registry.set_alias(mlflow, FINAL, version)
