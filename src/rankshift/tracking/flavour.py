"""A checkpoint as an MLflow pyfunc model. It holds no pickle, and runs code only by consent."""

import base64
import os
import platform
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import mlflow
import pandas as pd
import yaml
from mlflow.exceptions import MlflowException
from mlflow.models import Model, ModelSignature
from mlflow.store.artifact.utils.models import get_model_name_and_version
from mlflow.types import ColSpec, ParamSchema, ParamSpec, Schema

from rankshift.analysis.decision_rule import RULE_FILE, FindingsRule, read_rule
from rankshift.errors import InputError
from rankshift.files import link, write_text
from rankshift.installation import InstallSource, installed_source
from rankshift.process_settings import temporary_environment
from rankshift.readers.dicom import DicomFile, is_dicom
from rankshift.readers.images import ImageSource
from rankshift.tracking.address import is_own_store, redact
from rankshift.tracking.connection import connect
from rankshift.tracking.placeholder import is_placeholder, refuse_placeholder
from rankshift.training.checkpoints.checkpoint import read_card

DATA = "checkpoint.safetensors"
DICOM_FRAME = "dicom_frame"  # the parameter that says which of several frames to score, from 0
DECISION_TAG = "rankshift.decision"  # a version's, with the hash of its decision rule
EVENT_RULE_TAG = "rankshift.event_rule"  # a final version's, with that rule as JSON
# Not a key of the model's config, which whoever stored the model could set.
TRUST_CODE = "RANKSHIFT_TRUST_CODE"
NO_SOURCE = """\
# This model also needs rankshift, which is on no package index: install it from its source,
# and serve the model with --env-manager local.
"""


def source_for(uri: str) -> InstallSource | None:
    """The source that the store at `uri` may name. A path of this machine is not shared."""
    source = installed_source()
    return source if source and (source.path is None or is_own_store(uri)) else None


def write_mlmodel(checkpoint: Path, source: InstallSource | None, folder: Path) -> None:
    """Writes `MLmodel` and its environment. The checkpoint has to be stored next to them."""
    model, extras = Model(), []
    if not is_placeholder(checkpoint):
        card = read_card(checkpoint)
        model.signature = ModelSignature(
            Schema([ColSpec("binary", "image")]),
            Schema([ColSpec("double", name) for name in card.classes]),
            ParamSchema(
                [ParamSpec("decide", "boolean", False), ParamSpec(DICOM_FRAME, "long", -1)]
            ),
        )
        extras = list(card.extras)
    mlflow.pyfunc.add_to_model(
        model, __name__, data=DATA, conda_env="conda.yaml", python_env="python_env.yaml"
    )
    model.save(str(folder / "MLmodel"))
    packages = [f"mlflow=={mlflow.__version__}", *([source.requirement(extras)] if source else [])]
    write_text(folder / "requirements.txt", "\n".join([*packages, "" if source else NO_SOURCE]))
    python = platform.python_version()
    virtualenv = {"python": python, "dependencies": ["-r requirements.txt"]}
    write_text(folder / "python_env.yaml", yaml.safe_dump(virtualenv))
    conda = [f"python={python}", "pip", {"pip": packages}]
    write_text(folder / "conda.yaml", yaml.safe_dump({"name": "model", "dependencies": conda}))


class _Pyfunc:
    def __init__(self, checkpoint: Path) -> None:
        refuse_placeholder(checkpoint, "this version")
        trusted = os.environ.get(TRUST_CODE) == "1"
        if not trusted and read_card(checkpoint).has_code:
            raise InputError(
                "this model carries Python code, which loading it would run\n"
                f"  If you trust whoever made it, set the environment variable {TRUST_CODE}=1."
            )
        from rankshift.training.inference.prediction import Classifier

        self.classifier = Classifier.load(checkpoint, trust_code=trusted)
        self.rule = read_rule(checkpoint.with_name(RULE_FILE), self.classifier.classes)
        if self.rule is None and self.classifier.card.of_findings:
            self.rule = FindingsRule.by_default(self.classifier.classes)

    def predict(self, model_input: pd.DataFrame, params: Any = None) -> pd.DataFrame:
        """Takes files' bytes, not paths: a served model must not read its server's disk."""
        decide = bool(params and params.get("decide"))
        if decide and self.rule is None:
            raise InputError(
                "this version has no threshold to decide by\n"
                "  Name a class or an operating point under `analysis`, and run its study again."
            )
        files = [
            base64.b64decode(value) if isinstance(value, str) else bytes(value)
            for value in model_input["image"]
        ]
        sources: Sequence[ImageSource] = files
        if self.classifier.card.media == "image":
            number = int((params or {}).get(DICOM_FRAME, -1))
            sources = [_chosen_frame(file, number, row) for row, file in enumerate(files, 1)]
        scores = self.classifier.probabilities(sources)
        table = pd.DataFrame(scores, index=model_input.index, columns=list(self.classifier.classes))
        return self.rule.with_decisions(table) if self.rule and decide else table


def _chosen_frame(content: bytes, number: int, row: int) -> ImageSource:
    """A row has one score, so the caller must say which of a DICOM file's frames is meant."""
    if not is_dicom(content):
        return content
    file = DicomFile(content, f"the DICOM file in row {row}")
    if number < 0 and file.frames > 1:
        raise InputError(
            f"{file.name} holds {file.frames:,} frames\n"
            f"  Name one, counting from 0, with the parameter `{DICOM_FRAME}`."
        )
    return file.image(number if file.frames > 1 else 0)


@temporary_environment({})  # torch sets variables on import
def _load_pyfunc(data_path: str) -> _Pyfunc:
    """MLflow calls this, by name."""
    return _Pyfunc(Path(data_path))


@dataclass(frozen=True)
class FetchedModel:
    checkpoint: Path
    description: str
    decision: Path | None
    event_rule: str | None = None  # as JSON


def fetch_checkpoint(uri: str, model_uri: str, scratch: Path) -> FetchedModel:
    """The checkpoint of a `models:/` or `runs:/` URI, with what its version has, if any.

    Only the weights are fetched, with any frozen backbones beside them: an MLmodel file could
    name code to run.
    """
    with connect(uri) as store:
        try:
            source, description, decision, event_rule = model_uri, "", None, None
            if model_uri.startswith("models:/"):
                # MLflow's resolver would need its global tracking URI, which outlives this call.
                name, *_, version = get_model_name_and_version(store.client, model_uri)
                source = store.client.get_model_version_download_uri(name, str(version))
                found = store.client.get_model_version(name, str(version))
                description = found.description or ""
                event_rule = found.tags.get(EVENT_RULE_TAG)
                if tag := found.tags.get(DECISION_TAG):
                    # In stores of release 0.2, the tag is the name of the file.
                    file = Path(tag).name if tag.endswith(".json") else RULE_FILE
                    decision = store.download(source, file, scratch)
            checkpoint = store.download(source, DATA, scratch)
            refuse_placeholder(checkpoint, model_uri)
            for file in read_card(checkpoint).backbone_files:
                link(store.download(source, file, scratch), checkpoint.with_name(file))
            return FetchedModel(checkpoint, description, decision, event_rule)
        except MlflowException as error:
            if error.error_code not in ("RESOURCE_DOES_NOT_EXIST", "INVALID_PARAMETER_VALUE"):
                raise
            raise InputError(
                f"{model_uri} is no rankshift model in {redact(uri)}: {redact(error.message)}\n"
                "  Give models:/STUDY/VERSION or models:/STUDY@ALIAS, as `rankshift ui` lists them."
            ) from None
