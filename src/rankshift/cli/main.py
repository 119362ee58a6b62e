"""The `rankshift` command. Subcommands import their work only when they run."""

import errno
import sys
import warnings
from importlib import import_module

import click

from rankshift import TOOLS, __version__
from rankshift.cli.options import refuse_repeated_flags
from rankshift.errors import RankshiftError, naming_options
from rankshift.installation import require_full_install
from rankshift.parallel import allowing_processes
from rankshift.process_settings import reduce_gc_overhead
from rankshift.progress import say
from rankshift.training.runtime.allocator import allow_allocator_tuning

# Each but a tool is the function `command` in the module of that name in this package.
ON_FILES = (*TOOLS, "apply", "data")
STUDIES = ("init", "plan", "run", "ui", "tune", "analyze", "augment", "clean")
FINAL_MODELS = ("finalize", "predict", "scan")
SECTIONS = {
    "On files, also in the light install": ON_FILES,
    "Studies": STUDIES,
    "Final models": FINAL_MODELS,
    "This machine": ("doctor",),
}
COMMANDS = tuple(name for names in SECTIONS.values() for name in names)
HIDDEN_COMMANDS = ("stage",)


class LazyCommands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        longest = max(map(len, COMMANDS))
        for title, names in SECTIONS.items():
            rows = [
                (name.ljust(longest), command.get_short_help_str(formatter.width - longest - 4))
                for name in names
                if (command := self.get_command(ctx, name))
            ]
            with formatter.section(title):
                formatter.write_dl(rows)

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
        asks_for_help = not set(ctx.help_option_names).isdisjoint(args)
        if args[0] in HIDDEN_COMMANDS or (args[0] in STUDIES + FINAL_MODELS and not asks_for_help):
            require_full_install(f"`rankshift {args[0]}`")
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
    Examples:
      rankshift compare --target home truth.csv predictions --out comparison
      rankshift init demo && cd demo && rankshift run
    """
