import sys
from pathlib import Path

import click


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
    from rankshift.tracking.connection import serve_ui

    click.echo(f"Open http://{host}:{port}/#/experiments?workflowType=machine_learning")
    click.echo("It takes a moment to start. Ctrl-C stops it.")
    sys.exit(1 if serve_ui(uri, host, port) else 0)
