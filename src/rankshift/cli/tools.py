"""The commands that read files. Each follows from its tool's model of options."""

import inspect
from collections.abc import Callable
from importlib import import_module
from typing import Any, Literal, get_args, get_origin

import click
from click.core import ParameterSource

from rankshift.cli.answer import AnswerPrinter
from rankshift.errors import InputError, NotInstalled
from rankshift.installation import require_full_install
from rankshift.options import Declared, M, declared, parse_options
from rankshift.pipeline.workspace import Workspace
from rankshift.progress import warn


def tool_command(name: str) -> click.Command:
    """The command for `rankshift.tools.NAME`, whose work is imported only when it runs."""
    model = getattr(import_module(f"rankshift.tools.{name}.options"), f"{name.title()}Options")

    def run(options: Any) -> None:
        printer = AnswerPrinter()
        tool = import_module(f"rankshift.tools.{name}.tool").TOOL
        outcome = tool.run(options, printer.before_writing)
        printer.after_writing(options.out / "report.html")
        if name == "monitor" and _is_in_a_study():
            _track_periods(outcome)
        outcome.check(options)

    return command_for(name, model, run)


def _track_periods(outcome: Any) -> None:
    """Without MLflow it only warns, so that an alarm keeps its exit status."""
    try:
        require_full_install("logging the periods to this study's MLflow")
    except NotInstalled as error:
        warn(str(error))
        return
    from rankshift.pipeline.commands.monitoring import track

    track(outcome, Workspace.here())


def _is_in_a_study() -> bool:
    """In one that has run, so that it has a store."""
    here = Workspace.here()
    return (here.root / "params.yaml").is_file() and (here.state / "identity").is_file()


def command_for(name: str, model: type[M], run: Callable[[M], None]) -> click.Command:
    """With a flag for each of the model's fields, and its docstring as help."""
    known = declared(model)

    def callback(**given: Any) -> None:
        source = click.get_current_context().get_parameter_source
        given = {name: v for name, v in given.items() if source(name) != ParameterSource.DEFAULT}
        values = {name: _value(known[name], value) for name, value in given.items()}
        run(parse_options(model, {n: v for n, v in values.items() if v is not None}))

    parameters = [_parameter(name, option) for name, option in known.items()]
    return click.Command(name, callback=callback, params=parameters, help=inspect.getdoc(model))


def _parameter(name: str, option: Declared) -> click.Parameter:
    """Values stay text, for the model to parse."""
    flag, info = option.flag, option.info
    if option.is_positional and not flag.many:
        is_list = flag.metavar.endswith("...")
        several: dict[str, Any] = {"nargs": -1, "required": True, "metavar": flag.metavar}
        return click.Argument([name], **(several if is_list else {}))
    if info.annotation is bool:
        return click.Option([option.spelled, name], is_flag=True, help=flag.help)
    is_plain = isinstance(info.default, int | float | str)
    default: dict[str, Any] = {"default": info.default} if is_plain else {}
    return click.Option(
        [option.spelled, name],
        type=str if flag.metavar else click.Choice(_choices(info.annotation)),
        metavar=flag.metavar or None,
        nargs=len(flag.metavar.split()) or 1,
        multiple=flag.many,
        required=flag.required or info.is_required(),
        help=flag.help,
        show_default=True,
        **default,
    )


def _choices(annotation: Any) -> list[str]:
    if get_origin(annotation) is Literal:
        return list(get_args(annotation))
    return [choice for inner in get_args(annotation) for choice in _choices(inner)]


def _value(option: Declared, given: Any) -> Any:
    """`--dataset a x --dataset b y` is {"a": "x", "b": "y"}. An absent flag is None."""
    if not (option.flag.many and given and isinstance(given[0], tuple)):
        return None if given == () else given
    names = [name for name, *_ in given]
    for name in names:
        if (times := names.count(name)) > 1:
            raise InputError(
                f"{option.spelled} names '{name}' {times} times\n  Give each name once."
            )
    return {name: values[0] if len(values) == 1 else tuple(values) for name, *values in given}
