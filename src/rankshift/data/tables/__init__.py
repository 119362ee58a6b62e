"""The one reader of users' tables, and the writer whose files it reads back unchanged."""

from rankshift.data.tables.names import base_names, groups_from_pattern
from rankshift.data.tables.reading import TABLE_SUFFIXES, is_table, read_table
from rankshift.data.tables.table import Table
from rankshift.data.tables.writing import write_table

__all__ = [
    "TABLE_SUFFIXES",
    "Table",
    "base_names",
    "groups_from_pattern",
    "is_table",
    "read_table",
    "write_table",
]
