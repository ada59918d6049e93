"""An exception for each kind of error. The kinds differ in what the caller should do next."""


class Error(Exception):
    """The base of all of Skep's exceptions."""


class ConflictError(Error):
    """Another transaction got in the way, and nothing was committed. Try again."""


class InvalidError(Error, ValueError):
    """The request cannot be carried out as it stands. Fix it."""


class NotFoundError(Error, LookupError):
    """The named warehouse, database, table, column or path does not exist."""


class AlreadyExistsError(Error):
    """The name or path is taken."""


class AlreadyAppliedError(Error):
    """The transaction's `app_version` is not above the last one committed. Skip that input."""


class DamagedError(Error):
    """A stored file or record is missing or altered. Repair or restore it."""


class IoError(Error, OSError):
    """The operating system refused or failed, and nothing was committed."""


class CommitUnknownError(Error):
    """The commit may or may not be durable. Connect again and look before trying again."""
