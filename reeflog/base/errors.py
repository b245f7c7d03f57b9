"""The errors that a user can meet. Only the CLI turns them into exit codes."""


class ReeflogError(Exception):
    """The base of every error that reeflog raises on purpose."""

    exit_code = 1


class Refused(ReeflogError):
    """The input cannot be used. The message names the value and the fix."""


class StorageError(ReeflogError):
    """The journal could not be written. Nothing was acknowledged."""

    exit_code = 2
