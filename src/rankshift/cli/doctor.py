from collections.abc import Mapping

import click

from rankshift.errors import StageError, first_line
from rankshift.training.runtime.device_choice import DEVICE_NAMES, using_device


@click.command("doctor")
@click.option(
    "--device",
    type=click.Choice(DEVICE_NAMES),
    help="The device to test. [default: RANKSHIFT_DEVICE, or auto]",
)
def command(device: str | None) -> None:
    """Report the installation and the device, and test training on it.

    A convolutional net, a transformer and a GRU must each learn, predict as on the CPU, and
    resume to the weights of an unbroken run. It needs no study and no download.

    \b
    Example:
      rankshift doctor --device cuda
    """
    from rankshift.installation import describe_installation, require_full_install

    _show(describe_installation())
    try:
        from rankshift.training.runtime.devices import find_device
        from rankshift.training.runtime.hardware import describe_hardware
        from rankshift.training.self_test import run_checks
    except Exception as error:  # builds that don't match raise many types
        require_full_install("testing the training")
        raise StageError(
            f"the libraries for training can't be loaded: {first_line(error)}\n"
            "  Install them again, torch and torchvision together (see docs/install.md)."
        ) from None
    _show(describe_hardware())
    failed = 0
    with using_device(device):
        click.echo(f"\nTesting {find_device('auto').describe()}")
        for result in run_checks():
            _show({"ok" if result.holds else "FAILED": f"{result.claim}: {result.detail}"})
            failed += not result.holds
    if failed:
        raise StageError(
            f"{failed} of the checks failed, so training on this device can't be relied on\n"
            "  Try another build of torch (see docs/install.md), or another --device."
        )
    click.echo("Every check passed.")


def _show(lines: Mapping[str, str]) -> None:
    for subject, text in lines.items():
        click.echo(f"{subject:<11}{text}")
