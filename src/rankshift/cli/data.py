"""`rankshift data`: fetch a public dataset, or check a copy."""

from pathlib import Path

import click

folder_option = click.option(
    "--dir",
    "folder",
    type=click.Path(path_type=Path),
    help="The dataset's folder.  [default: data/DATASET]",
)


@click.group()
def command() -> None:
    """Fetch a public dataset, or check a copy.

    DATASET is kvasir-capsule, cv2024, galar or gastrohun.

    \b
    Example:
      rankshift data get kvasir-capsule
    """


@command.command()
@click.argument("dataset")
@folder_option
@click.option("--clips", is_flag=True, help="Fetch GastroHUN's clips as well as its images.")
def get(dataset: str, folder: Path | None, clips: bool) -> None:
    """Download, verify and unpack DATASET. Run it again to resume.

    DATASET is kvasir-capsule, cv2024 or gastrohun. For galar it explains what to fetch by hand.

    \b
    Example:
      rankshift data get cv2024 --dir ~/datasets/cv2024
    """
    from rankshift.datasets.catalog import credit, look_up
    from rankshift.datasets.download.install import install
    from rankshift.errors import InputError

    public = look_up(dataset)
    if clips and not any(part.clips for part in public.parts):
        raise InputError(f"{public.title} has no clips to fetch\n  Leave out --clips.")
    click.echo(credit(public) + "\n")
    if public.manual_steps:
        click.echo(public.manual_steps)
        return
    folder = folder or Path("data", dataset)
    state = "is now" if install(public, folder, clips) else "is already"
    click.echo(f"{public.title} {state} in {folder}. `rankshift data check` tests the copy.")


@command.command()
@click.argument("dataset")
@folder_option
@click.option("--clips", is_flag=True, help="Check GastroHUN's clips instead of its images.")
def check(dataset: str, folder: Path | None, clips: bool) -> None:
    """Count DATASET's items per class, split and group, and decode each.

    DATASET is a public one, or any that params.yaml here declares. Exits with 1 if the copy is
    not complete.

    \b
    Example:
      rankshift data check kvasir-capsule --dir ~/datasets/kvasir-capsule
    """
    from rankshift.datasets.completeness import find_dataset, take_inventory
    from rankshift.errors import StageError
    from rankshift.progress import warn

    inventory = take_inventory(dataset, find_dataset(dataset, folder, clips), Path.cwd())
    click.echo(inventory.text + "\n")
    for warning in inventory.warnings:
        warn(warning)
    if inventory.faults:
        raise StageError(*inventory.faults, f"this copy of {dataset} is not complete")
    click.echo(f"This copy of {dataset} is complete.")
