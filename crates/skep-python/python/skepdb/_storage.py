"""The options that say how to reach S3."""

from collections.abc import Mapping

from ._errors import InvalidError

StorageOptions = Mapping[str, str | bool | int]


def option_pairs(options: StorageOptions | None) -> list[tuple[str, str]]:
    """The options as text. An error never shows a value, which may be a key."""
    if options is not None and not isinstance(options, Mapping):
        raise InvalidError(f"storage_options must be a dict, not a {type(options).__name__}")
    for name, value in (options or {}).items():
        if not isinstance(value, str | int):
            raise InvalidError(f"the storage option {name!r} must be a string, not a {type(value).__name__}")
    return [(name, str(value)) for name, value in (options or {}).items()]
