"""Where this copy of rankshift came from, for whatever has to install it again.

Its bare name must never reach pip: the project of that name on a package index is not ours.
"""

import json
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from urllib.parse import unquote, urlsplit


@dataclass(frozen=True)
class InstallSource:
    """A repository, archive or folder that pip can install."""

    url: str  # without credentials
    editable: bool = False

    @property
    def path(self) -> Path | None:
        """Its file or folder, if it lies on this machine."""
        parts = urlsplit(self.url)
        return Path(unquote(parts.path.split("@")[0])) if parts.scheme.endswith("file") else None

    def requirement(self, extras: Sequence[str] = ()) -> str:
        name = f"rankshift[{','.join(extras)}]" if extras else "rankshift"
        return f"{name} @ {self.url}"


def installed_source() -> InstallSource | None:
    """From the installer's record (PEP 610). None without one, or if a local source is gone."""
    if not (text := metadata.distribution("rankshift").read_text("direct_url.json")):
        return None
    record = json.loads(text)
    parts = urlsplit(record["url"])
    user, _, host = parts.netloc.rpartition("@")
    # A token may stand in the login or in the query. `git` is the account that everyone uses.
    url = f"{parts.scheme}://{'git@' if user == 'git' else ''}{host}{parts.path}"
    if repository := record.get("vcs_info"):
        url = f"{repository['vcs']}+{url}@{repository['commit_id']}"
    if folder := record.get("subdirectory"):
        url += f"#subdirectory={folder}"
    source = InstallSource(url, record.get("dir_info", {}).get("editable", False))
    return source if source.path is None or source.path.exists() else None


def install_command(extra: str) -> str:
    """The command that adds an extra: from the same source, or else as the extra's packages."""
    if (source := installed_source()) is None:
        declared = (line.partition(";") for line in metadata.requires("rankshift") or ())
        arguments = [package.strip() for package, _, marker in declared if extra in marker]
    elif source.url.startswith("file:"):
        arguments = ["--editable"] * source.editable + [f"{source.path}[{extra}]"]
    else:
        arguments = [source.requirement([extra])]
    return shlex.join(["pip", "install", *arguments])
