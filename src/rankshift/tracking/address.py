"""Which MLflow store a study uses. Importing this does not import MLflow."""

import os
import re
from pathlib import Path
from urllib.parse import unquote

from rankshift.errors import InputError

SQLITE = "sqlite:///"
OWN_STORE = "mlruns/mlflow.db"  # in a study
SCHEME = "rankshift"  # of the artifacts beside a SQLite store
_CREDENTIALS = re.compile(r"(?<=://)[^/\s]*@")
_SECRET_PARAMETER = re.compile(r"(?i)\b(password|pwd|token|secret)=[^&\s'\"]+")


def tracking_uri(home: Path) -> str:
    """`MLFLOW_TRACKING_URI`, or else the SQLite file in the study's `mlruns/`."""
    uri = os.environ.get("MLFLOW_TRACKING_URI") or SQLITE + OWN_STORE
    if uri.startswith(SQLITE):
        path = (home / uri.removeprefix(SQLITE)).as_posix()
        if "?" in path:
            raise InputError(f"{path}: SQLite's address can't hold a '?'\n  Rename the folder.")
        return SQLITE + path
    if uri.partition(":")[0] in ("databricks", "databricks-uc", "uc"):
        raise InputError(
            f"MLFLOW_TRACKING_URI is '{redact(uri)}', but rankshift can't use the model "
            "registry of Databricks or Unity Catalog\n"
            "  Unset it, or give sqlite:///FILE or an MLflow server's address."
        )
    if "://" not in uri or uri.startswith("file:"):
        raise InputError(
            f"MLFLOW_TRACKING_URI is '{redact(uri)}', and MLflow keeps no registry in a plain "
            "folder\n  Unset it, or give sqlite:///FILE or a server's address."
        )
    return uri


def existing_store(home: Path) -> str:
    """Like `tracking_uri`, but raises InputError for a SQLite file that doesn't exist."""
    uri = tracking_uri(home)
    if (database := sqlite_file(uri)) is not None and not database.exists():
        raise InputError(
            f"there is no MLflow store at {database}\n"
            "  Go to a study that has run, or set MLFLOW_TRACKING_URI."
        )
    return uri


def is_own_store(uri: str) -> bool:
    """Whether it lies in a study, and `MLFLOW_TRACKING_URI` doesn't lead there from elsewhere."""
    if (database := sqlite_file(uri)) is None or not database.match(OWN_STORE):
        return False
    home = database.parent.parent
    is_at_home = not os.environ.get("MLFLOW_TRACKING_URI") or home.resolve() == Path.cwd().resolve()
    return is_at_home and (home / "params.yaml").is_file()


def sqlite_file(uri: str) -> Path | None:
    """The file that a tracking URI names, or None for a server."""
    return Path(uri.removeprefix(SQLITE)) if uri.startswith(SQLITE) else None


def split_login(uri: str) -> tuple[str, dict[str, str]]:
    """A server's URI without its login, and the login as MLflow's environment variables.

    MLflow's messages quote the URI, so it must not hold a password.
    """
    login = _CREDENTIALS.search(uri)
    if login is None or not uri.startswith(("http://", "https://")):
        return uri, {}
    user, _, password = map(unquote, login.group().removesuffix("@").partition(":"))
    variables = {"MLFLOW_TRACKING_USERNAME": user, "MLFLOW_TRACKING_PASSWORD": password}
    return _CREDENTIALS.sub("", uri, count=1), variables


def redact(text: str) -> str:
    """The text without the logins and passwords of any URIs in it."""
    return _SECRET_PARAMETER.sub(r"\1=***", _CREDENTIALS.sub("", text))
