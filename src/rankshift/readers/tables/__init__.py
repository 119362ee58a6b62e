"""The one reader of users' tables, and the writer whose files it reads back unchanged."""

from rankshift.readers.tables.names import base_names
from rankshift.readers.tables.reading import is_array_file, is_table, read_table
from rankshift.readers.tables.table import Table
from rankshift.readers.tables.writing import write_table

__all__ = ["Table", "base_names", "is_array_file", "is_table", "read_table", "write_table"]
