"""The `rankshift` command. Subcommands import their work only when they run."""

import errno
import sys
import warnings
from importlib import import_module

import click

from rankshift import TOOLS, __version__
from rankshift.cli.options import refuse_repeated_flags
from rankshift.errors import RankshiftError, naming_options
from rankshift.parallel import allowing_processes
from rankshift.process_settings import reduce_gc_overhead
from rankshift.progress import say
from rankshift.training.runtime.allocator import allow_allocator_tuning

# Each but a tool is the function `command` in the module of that name in this package.
COMMANDS = (
    "init",
    "plan",
    "run",
    "ui",
    "tune",
    "finalize",
    "predict",
    "scan",
    "analyze",
    "augment",
    "clean",
    "doctor",
    "data",
    *TOOLS,
    "apply",
)
HIDDEN_COMMANDS = ("stage",)


class LazyCommands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS + HIDDEN_COMMANDS:
            return None
        if cmd_name in TOOLS:
            return import_module("rankshift.cli.tools").tool_command(cmd_name)
        return import_module(f"rankshift.cli.{cmd_name}").command

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        # So that a message can repeat the command with the flags that it lacks.
        ctx.with_resource(naming_options("flags", ["rankshift", *args]))
        return super().parse_args(ctx, args)

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name, command, rest = super().resolve_command(ctx, args)
        if command is not None:
            refuse_repeated_flags(command, rest, ctx)
        return name, command, rest

    def invoke(self, ctx: click.Context) -> None:
        reduce_gc_overhead()
        allow_allocator_tuning()
        ctx.with_resource(allowing_processes())
        # Pillow warns of images that are refused anyway.
        warnings.filterwarnings("ignore", message="Image size .*decompression bomb")
        try:
            super().invoke(ctx)
        except RankshiftError as error:
            for fault in error.faults:
                say(f"error: {fault}")
            sys.exit(error.exit_status)
        except KeyboardInterrupt:
            say("stopped")
            sys.exit(130)
        except OSError as error:
            if error.errno == errno.EPIPE:
                raise
            fix = "Free some space" if error.errno == errno.ENOSPC else "Check the path and rights"
            say(f"error: {error}\n  {fix}, then run the command again.")
            sys.exit(1)


@click.group(cls=LazyCommands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="rankshift")
def main() -> None:
    """Which model should I choose, and will that choice hold?

    \b
    Example:
      rankshift init demo && cd demo && rankshift run
    """
