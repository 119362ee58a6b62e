"""What every tool's results share: tidy tables, a CSV file for each, and caveats."""

from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, ClassVar

import pandas as pd

from rankshift.files import shorten_paths
from rankshift.output import OutputFolder, Outputs, with_report
from rankshift.readers.tables import write_table

NEXT_STEP_COLUMNS = "kind target model text command"


def result_table(columns: str) -> Any:
    """A dataclass field for a table with these columns, which is empty by default."""
    names = columns.split()
    return field(default_factory=lambda: pd.DataFrame(columns=names), metadata={"columns": names})


@dataclass(frozen=True)
class ResultTables:
    """A subclass declares each table as a `result_table`."""

    command: ClassVar[str]  # that writes them
    main_tables: ClassVar[tuple[str, ...]]  # these get a file even if they are empty

    @classmethod
    def columns(cls) -> dict[str, list[str]]:
        """Of every table, by name."""
        return {table.name: table.metadata["columns"] for table in fields(cls) if table.metadata}

    @classmethod
    def outputs(cls) -> Outputs:
        """The files that the command may write."""
        first, columns = cls.main_tables[0], cls.columns()
        return Outputs(cls.command, with_report({first: columns[first], **columns}))

    def tables(self) -> dict[str, pd.DataFrame]:
        """Every table, by name."""
        return {name: getattr(self, name) for name in self.columns()}

    def write(self, folder: Path | str) -> None:
        """Writes one CSV file per table, in place of any earlier results in `folder`."""
        with OutputFolder(folder, self.outputs()).writing() as staging:
            self.save_tables(staging)

    def save_tables(self, folder: Path) -> None:
        """Into a folder that the caller owns."""
        files = self.outputs().files
        for name, table in self.tables().items():
            if name == "caveats":  # sentences, which may name an input
                table = table.assign(text=table["text"].map(shorten_paths))
            if f"{name}.csv" in files and (len(table) or name in self.main_tables):
                write_table(table, folder / f"{name}.csv")
