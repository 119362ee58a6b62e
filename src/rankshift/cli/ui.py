from pathlib import Path

import click

from rankshift.files import read_json


@click.command("ui")
@click.option("--port", default=5000, show_default=True, type=click.IntRange(1, 65535))
@click.option("--host", default="127.0.0.1", show_default=True, help="The UI has no login.")
def command(port: int, host: str) -> None:
    """Serve the MLflow UI on this study's store.

    \b
    Example:
      rankshift ui --port 5001
    """
    from rankshift.tracking.address import existing_store, redact

    uri = existing_store(Path.cwd())
    if uri.startswith(("http://", "https://")):
        click.echo(f"This study's store is a server, with a UI of its own: {redact(uri)}")
        return
    from rankshift.tracking.ui import serve_ui

    click.echo("Starting MLflow's server. Ctrl-C stops it.")
    serve_ui(uri, _study_name(Path.cwd()), host, port, lambda page: click.echo(f"Open {page}"))


def _study_name(folder: Path) -> str | None:
    """As of the last run, whose name the store knows."""
    try:
        return read_json(folder / "registry.json")["study"]
    except (OSError, ValueError, KeyError):
        return None
