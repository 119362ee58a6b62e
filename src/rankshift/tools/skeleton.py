"""What all tools share: from options to an outcome, and from that to a folder."""

import inspect
import textwrap
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Generic, ParamSpec, TypeVar, cast

from rankshift.analysis.result_tables import ResultTables
from rankshift.errors import naming_options
from rankshift.options import M, declared, parse_options
from rankshift.output import OutputFolder
from rankshift.tools.options import OutputOptions


@dataclass(frozen=True, kw_only=True)
class Outcome(ResultTables, ABC):
    """A tool's tables, with the words and the page that go with them."""

    # How the files were read, for the user to check: heading, then file, then text.
    reading: Mapping[str, Mapping[str, str]] = field(default_factory=dict, repr=False)

    @abstractmethod
    def answer(self) -> Sequence[str]:
        """The main findings, a sentence each."""

    @abstractmethod
    def further_warnings(self) -> Sequence[str]:
        """What weakens them, and isn't in the answer."""

    @abstractmethod
    def save_report(self, folder: Path, figures: bool) -> None:
        """Into a folder that the caller owns, and that has the tables."""

    def check(self, options: Any) -> None:
        """Once all is written, raises StageError if the `options` ask to fail on such results."""

    def write_report(self, folder: Path | str, figures: bool = True) -> Path:
        """Writes the tables and report.html, as the command does. Returns the page's path."""
        return self.deliver(OutputFolder(folder, self.outputs()), figures)

    def deliver(self, output: OutputFolder, figures: bool) -> Path:
        with output.writing() as staging:
            self.save_tables(staging)
            self.save_report(staging, figures)
        return output.path / "report.html"


OptionsType = TypeVar("OptionsType", bound=OutputOptions)
OutcomeType = TypeVar("OutcomeType", bound=Outcome)
Result = TypeVar("Result")
Keywords = ParamSpec("Keywords")


@dataclass(frozen=True)
class Tool(Generic[Keywords, OptionsType, OutcomeType]):
    """One question that files can answer, as a command and as a function."""

    options: Callable[Keywords, OptionsType]
    outcome: type[OutcomeType]
    work: Callable[[OptionsType], OutcomeType]  # reads, then analyses

    def run(
        self, options: OptionsType, announce: Callable[[OutcomeType], None] = lambda outcome: None
    ) -> OutcomeType:
        """`announce` gets the outcome before it is written, and can't keep it from that."""
        if options.out is None:
            return self.work(options)
        output = OutputFolder(options.out, self.outcome.outputs(), options.inputs())
        outcome = self.work(options)
        try:
            announce(outcome)
        finally:
            outcome.deliver(output, not options.no_figures)
        return outcome

    def function(self) -> Callable[Keywords, OutcomeType]:
        """With the flags as keywords."""

        def checked(options: OptionsType) -> OutcomeType:
            outcome = self.run(options)
            outcome.check(options)
            return outcome

        name = self.outcome.command
        return keyword_function(name, self.options, checked, self.work, self.outcome)


def keyword_function(
    name: str,
    options: Callable[Keywords, M],
    run: Callable[[M], Result],
    documented: Callable[..., object],
    returns: type[Result],
) -> Callable[Keywords, Result]:
    """`run` with the `options` as keywords, and the docstring and module of `documented`."""
    model = cast(type[M], options)
    known, kinds = declared(model), inspect.Parameter
    parameters = [
        inspect.Parameter(
            keyword,
            kinds.POSITIONAL_OR_KEYWORD if option.is_positional else kinds.KEYWORD_ONLY,
            default=kinds.empty if option.info.is_required() else option.info.default,
        )
        for keyword, option in known.items()
    ]
    signature = inspect.Signature(parameters, return_annotation=returns)

    def function(*arguments: Any, **keywords: Any) -> Result:
        with naming_options("keywords"):
            return run(parse_options(model, signature.bind(*arguments, **keywords).arguments))

    described = "\n".join(f"{keyword}: {option.flag.help}" for keyword, option in known.items())
    summary = inspect.getdoc(documented)
    function.__doc__ = f"{summary}\n\nArgs:\n{textwrap.indent(described, '    ')}"
    function.__name__ = function.__qualname__ = name
    function.__module__ = documented.__module__
    vars(function)["__signature__"] = signature
    return function
