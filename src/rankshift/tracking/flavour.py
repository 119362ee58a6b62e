"""A checkpoint as an MLflow pyfunc model. It holds no pickle and no code."""

import base64
from pathlib import Path
from typing import Any

import mlflow
import pandas as pd
from mlflow.exceptions import MlflowException
from mlflow.models import Model, ModelSignature
from mlflow.store.artifact.utils.models import get_model_name_and_version
from mlflow.types import ColSpec, Schema

from rankshift import __version__
from rankshift.errors import InputError
from rankshift.tracking.address import redact
from rankshift.tracking.connection import connect
from rankshift.tracking.process_settings import temporary_environment
from rankshift.training.checkpoint import read_card

DATA = "checkpoint.safetensors"


def write_mlmodel(checkpoint: Path, folder: Path) -> None:
    """Writes `MLmodel` and `requirements.txt`. The checkpoint has to be stored next to them."""
    card = read_card(checkpoint)
    signature = ModelSignature(
        Schema([ColSpec("binary", "image")]),
        Schema([ColSpec("double", name) for name in card.classes]),
    )
    model = Model(signature=signature)
    mlflow.pyfunc.add_to_model(model, loader_module=__name__, data=DATA)
    model.save(str(folder / "MLmodel"))
    (folder / "requirements.txt").write_text(f"rankshift>={__version__}\n", encoding="utf-8")


class _Pyfunc:
    def __init__(self, checkpoint: Path) -> None:
        from rankshift.training.inference import Classifier

        self.classifier = Classifier.load(checkpoint)

    def predict(self, model_input: pd.DataFrame, params: Any = None) -> pd.DataFrame:
        """Takes files' bytes, not paths: a served model must not read its server's disk."""
        files = [
            base64.b64decode(value) if isinstance(value, str) else bytes(value)
            for value in model_input["image"]
        ]
        scores = self.classifier.probabilities(files)
        return pd.DataFrame(scores, index=model_input.index, columns=list(self.classifier.classes))


@temporary_environment({})  # torch sets variables on import
def _load_pyfunc(data_path: str) -> _Pyfunc:
    """MLflow calls this, by name."""
    return _Pyfunc(Path(data_path))


def fetch_checkpoint(uri: str, model_uri: str, scratch: Path) -> Path:
    """The path of the checkpoint of a `models:/` or `runs:/` URI, downloaded if need be.

    Only the weights are fetched: an MLmodel file could name code to run.
    """
    with connect(uri) as store:
        try:
            source = model_uri
            if model_uri.startswith("models:/"):
                # MLflow's resolver would need its global tracking URI, which outlives this call.
                name, *_, version = get_model_name_and_version(store.client, model_uri)
                source = store.client.get_model_version_download_uri(name, str(version))
            return store.download(source, DATA, scratch)
        except MlflowException as error:
            if error.error_code not in ("RESOURCE_DOES_NOT_EXIST", "INVALID_PARAMETER_VALUE"):
                raise
            raise InputError(
                f"{model_uri} is no rankshift model in {redact(uri)}: {redact(error.message)}\n"
                "  Give models:/STUDY/VERSION or models:/STUDY@ALIAS, as `rankshift ui` lists them."
            ) from None
