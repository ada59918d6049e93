"""Rows as a terminal and a notebook show them."""

from html import escape

from . import _native

SHOWN_ROWS = 20
_SHOWN_CHARACTERS = 200
_MORE = f"The first {SHOWN_ROWS} rows"


def text(rows: _native.Rows) -> str:
    """The first rows, aligned."""
    table, has_more = rows.text(SHOWN_ROWS)
    return table + _MORE if has_more else table.rstrip("\n")


def html(rows: _native.Rows, caption: str = "") -> str:
    """The first rows, as a table."""
    names, cells, has_more = rows.sample(SHOWN_ROWS)
    head = "".join(f"<th>{escape(name)}</th>" for name in names)
    body = "".join(f"<tr>{''.join(map(_cell, row))}</tr>" for row in cells)
    return (
        f"<table>{f'<caption>{escape(caption)}</caption>' if caption else ''}"
        f"<thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>{f'<small>{_MORE}</small>' if has_more else ''}"
    )


def _cell(value: str | None) -> str:
    if value is None:
        return '<td style="opacity: 0.5">NULL</td>'
    return f"<td>{escape(value[:_SHOWN_CHARACTERS])}{'…' * (len(value) > _SHOWN_CHARACTERS)}</td>"
