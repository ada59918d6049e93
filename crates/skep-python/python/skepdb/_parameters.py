"""The values of a statement's parameters, in the form that the native half takes."""

import datetime
import sys
from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any

from ._errors import InvalidError

Parameters = Sequence[Any] | Mapping[str, Any] | None
Tagged = tuple[str, object]
# The text, its positional values and its named ones.
Statement = tuple[str, list[Tagged], list[tuple[str, Tagged]]]

_MAX_DIGITS = 38
_EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.timezone.utc)
_MICROSECOND = datetime.timedelta(microseconds=1)


def statement(text: str, params: Parameters) -> Statement:
    """SQL with values for its `?` or its `:name`."""
    if not isinstance(text, str):
        raise TypeError(f"SQL must be a str, not {type(text).__name__}")
    if isinstance(params, Mapping):
        return text, [], [(name, _tagged(value)) for name, value in params.items()]
    if isinstance(params, (str, bytes)) or not isinstance(params, Sequence | None):
        raise TypeError(f"params must be a list or a dict of values, not {type(params).__name__}")
    return text, [_tagged(value) for value in params or ()], []


def condition(text: str | None, params: Parameters) -> Statement | None:
    """As `statement`, for a condition that may be left out."""
    if text is None and params:
        raise InvalidError("params were given, but no condition that could use them")
    return None if text is None else statement(text, params)


def _tagged(value: Any) -> Tagged:
    value = _plain(value)
    if value is None:
        return "null", None
    if isinstance(value, bool):
        return "bool", value
    if isinstance(value, int):
        return ("int", value) if -(2**63) <= value < 2**63 else _decimal(Decimal(value))
    if isinstance(value, float):
        return "float", value
    if isinstance(value, Decimal):
        return _decimal(value)
    if isinstance(value, str):
        return "str", value
    if isinstance(value, (bytes, bytearray, memoryview)):
        return "bytes", bytes(value)
    if isinstance(value, datetime.datetime):
        return _timestamp(value)
    if isinstance(value, datetime.date):
        return "date", (value - _EPOCH.date()).days
    raise TypeError(
        f"a {type(value).__name__} cannot be a parameter; several values can be passed as a frame in tables"
    )


def _plain(value: Any) -> Any:
    """Python's own value for a scalar of pyarrow, pandas or NumPy."""
    numpy, pandas = sys.modules.get("numpy"), sys.modules.get("pandas")
    if hasattr(value, "as_py"):
        return value.as_py()
    if pandas and (value is pandas.NA or value is pandas.NaT):
        return None
    if numpy and isinstance(value, numpy.datetime64):
        # Finer than microseconds, item() gives a bare number.
        whole = value if isinstance(value.item(), datetime.date | None) else value.astype("datetime64[us]")
        if whole != value and not numpy.isnat(value):
            raise InvalidError(f"{value} is finer than a microsecond")
        return whole.item()
    return value.item() if numpy and isinstance(value, numpy.generic) and value.dtype.kind in "biuf" else value


def _timestamp(value: datetime.datetime) -> Tagged:
    if getattr(value, "nanosecond", 0):
        raise InvalidError(f"{value} is finer than a microsecond")
    if value.utcoffset() is None:
        return "timestamp", (value.replace(tzinfo=datetime.timezone.utc) - _EPOCH) // _MICROSECOND
    return "instant", (value - _EPOCH) // _MICROSECOND


def _decimal(value: Decimal) -> Tagged:
    sign, digits, exponent = value.as_tuple()
    if isinstance(exponent, int):
        precision = max(len(digits) + max(exponent, 0), -exponent)
        if precision <= _MAX_DIGITS:
            unscaled = int("".join(map(str, digits))) * 10 ** max(exponent, 0)
            return "decimal", (-unscaled if sign else unscaled, precision, max(-exponent, 0))
    raise InvalidError(f"{value:.60} does not fit a DECIMAL of {_MAX_DIGITS} digits")
