import shlex
from pathlib import Path

import click

from rankshift.errors import InputError


@click.command("init")
@click.argument("folder", metavar="DIR", type=click.Path(path_type=Path))
@click.option("--preset", metavar="NAME", default="demo", show_default=True, help="See above.")
@click.option("--data", metavar="DATASET=PATH", multiple=True, help="A dataset's location.")
def command(folder: Path, preset: str, data: tuple[str, ...]) -> None:
    """Make a new study folder, with git and DVC ready.

    Presets: demo, own-data, capsule-cpu, capsule-probes, capsule-backbones, capsule-recipes,
    gastrohun-architectures, gastrohun-labels, gastrohun-sequences.

    \b
    Example:
      rankshift init laptop --preset capsule-cpu --data cv2024=~/data/cv2024
    """
    from rankshift.pipeline.commands.scaffold import create_study

    paths = {}
    for entry in data:
        name, _, path = entry.partition("=")
        if not path or name in paths:
            raise InputError(f"--data {entry}: not usable\n  Give each dataset once, as NAME=PATH.")
        paths[name] = Path(path).expanduser()
    for name, path in create_study(folder, preset, paths).items():
        click.echo(f"The dataset '{name}' needs {path}. Put it there, or change params.yaml.")
    click.echo(f"Next: cd {shlex.quote(str(folder))} && rankshift run")
