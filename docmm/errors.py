"""The exceptions for errors that the caller's input causes, and that the caller can correct."""

from http import HTTPStatus
from typing import ClassVar


class InputError(ValueError):
    """A file, label or option cannot be used. The message is one line, for display to a user.

    Args:
        message: The cause. It names parameters and their values, never a command-line flag.
        option: The parameter that the caller can change to correct the error, if there is one.
            The command line shows the corresponding flag.

    Attributes:
        status_code: The HTTP status with which a service reports this class of error.
    """

    status_code: ClassVar[HTTPStatus] = HTTPStatus.BAD_REQUEST

    def __init__(self, message: str, option: str | None = None) -> None:
        super().__init__(message)
        self.option = option


class NotFoundError(InputError):
    """A file, store, model or external program does not exist."""

    status_code = HTTPStatus.NOT_FOUND


class DecodeError(InputError):
    """A file is empty, truncated, corrupt or encrypted."""


class UnsupportedFormatError(InputError):
    """A file is of a type, or of a format version, that this release cannot read."""

    status_code = HTTPStatus.UNSUPPORTED_MEDIA_TYPE


class LimitExceededError(InputError):
    """An input exceeds a documented limit."""

    status_code = HTTPStatus.REQUEST_ENTITY_TOO_LARGE


class OutputExistsError(InputError):
    """Writing an output would replace existing data."""

    status_code = HTTPStatus.CONFLICT


class OptionError(InputError):
    """An argument or a config value is invalid."""

    status_code = HTTPStatus.UNPROCESSABLE_ENTITY


class LabelError(InputError):
    """A label is malformed, or the model cannot train on it."""

    status_code = HTTPStatus.UNPROCESSABLE_ENTITY


class ModelError(InputError):
    """Weights do not match their model or task, are not finite, or could run code."""

    status_code = HTTPStatus.UNPROCESSABLE_ENTITY


class PartialResultError(InputError):
    """Some pages of a file failed. It is raised after all the other pages were yielded."""
