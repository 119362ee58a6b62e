"""The one reader of users' tables, and the writer whose files it reads back unchanged."""

from rankshift.readers.tables.names import base_names, groups_from_pattern
from rankshift.readers.tables.reading import TABLE_SUFFIXES, is_array_file, is_table, read_table
from rankshift.readers.tables.table import Table
from rankshift.readers.tables.writing import write_table

__all__ = [
    "TABLE_SUFFIXES",
    "Table",
    "base_names",
    "groups_from_pattern",
    "is_array_file",
    "is_table",
    "read_table",
    "write_table",
]
