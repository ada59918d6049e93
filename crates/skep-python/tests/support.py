import subprocess
import sys
import textwrap
from pathlib import Path

CHECKOUT = Path(__file__).parents[3]


def rows(result):
    """As tuples, in the order of the first column."""
    return sorted((tuple(row.values()) for row in result.to_arrow().to_pylist()), key=lambda row: row[0])


def column(table, name):
    """In the order of the ids."""
    return [value for _, value in rows(table.scan(list(dict.fromkeys(["id", name]))))]


def ids(result):
    return sorted(result.to_arrow()["id"].to_pylist())


def counts(written):
    return written.rows_inserted, written.rows_updated, written.rows_deleted, written.version


def start(code, *arguments, **options):
    command = [sys.executable, "-c", textwrap.dedent(code), *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options)


def finish(process):
    try:
        output, _ = process.communicate(timeout=300)
    finally:
        process.kill()
    assert process.returncode == 0, output
    return output
