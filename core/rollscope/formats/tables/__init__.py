"""Tables as people and spreadsheets save them, and tables that are safe to open in one."""

from rollscope.formats.tables.layout import column_key, open_text, read_header, table_stem
from rollscope.formats.tables.reading import Table, read_numbers, read_table
from rollscope.formats.tables.writing import to_csv, to_latex, to_markdown

__all__ = [
    "Table",
    "column_key",
    "open_text",
    "read_header",
    "read_numbers",
    "read_table",
    "table_stem",
    "to_csv",
    "to_latex",
    "to_markdown",
]
