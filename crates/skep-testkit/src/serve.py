"""Serves `peers.rs`. A request is a line of JSON. An answer is a size and an Arrow stream, or an error's line."""

import json
import os
import sys
from typing import Any

import pyarrow as pa


def texts(lines: list[str]) -> pa.Table:
    return pa.table({"text": pa.array(lines, pa.string())})


def serve(functions: dict[str, Any], refusals: tuple[type[Exception], ...]) -> None:
    # What a child process prints must not be taken for an answer.
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    for request in sys.stdin:
        function, path, more = json.loads(request)
        try:
            result, stream = functions[function](path, *more), pa.BufferOutputStream()
            with pa.ipc.new_stream(stream, result.schema) as writer:
                writer.write_table(result)
            answer = stream.getvalue().to_pybytes()
            answers.write(b"%d\n%s" % (len(answer), answer))
        except refusals as error:
            answers.write(f"{type(error).__name__}: {' '.join(str(error).split())}\n".encode())
        answers.flush()
