"""Every refusal as JSON: a cause for a program to act on, and a message that names the fix."""

import logging
from typing import Any, Literal

import msgspec
from litestar import Request, Response
from litestar.exceptions import HTTPException, ValidationException
from litestar.openapi import ResponseSpec

from reeflog.base.crashes import crash_of
from reeflog.base.errors import Refused, StorageError
from reeflog.journal.database import Damaged

Cause = Literal[
    "invalid",
    "unauthorized",
    "forbidden",
    "not_found",
    "method_not_allowed",
    "cursor_foreign",
    "cursor_ahead",
    "cursor_pruned",
    "too_large",
    "refused",
    "busy",
    "internal",
    "storage",
]
STATUS: dict[Cause, int] = {
    "invalid": 400,
    "unauthorized": 401,
    "forbidden": 403,
    "not_found": 404,
    "method_not_allowed": 405,
    "cursor_foreign": 409,
    "cursor_ahead": 409,
    "cursor_pruned": 410,
    "too_large": 413,
    "refused": 422,
    "busy": 429,
    "internal": 500,
    "storage": 503,
}
_HEADERS = {"unauthorized": {"WWW-Authenticate": "Bearer"}, "busy": {"Retry-After": "1"}}
_OF_LITESTAR: dict[int, tuple[Cause, str]] = {
    404: ("not_found", "there is no such route; see /openapi.json"),
    405: ("method_not_allowed", "this route does not take that method; see /openapi.json"),
    413: ("too_large", "the body is too large; send it in parts"),
}

logger = logging.getLogger("reeflog.api")


class Problem(msgspec.Struct, omit_defaults=True):
    cause: Cause
    message: str
    resume: str | None = None  # The oldest cursor that is kept, for one who accepts the loss.


class ApiError(Refused):
    def __init__(self, cause: Cause, message: str, resume: str | None = None) -> None:
        super().__init__(message)
        self.problem = Problem(cause, message, resume)


def problem_of(error: Exception) -> Problem:
    match error:
        case ApiError():
            return error.problem
        case StorageError() | Damaged():
            return Problem("storage", str(error))
        case Refused():
            return Problem("refused", str(error))
        case ValidationException(extra=[*found]):
            # Litestar's own words quote the URL, which may hold a token.
            return Problem("invalid", "; ".join(map(_plainly, found)))
        case HTTPException(status_code=status) if status < 500:
            return Problem(*_OF_LITESTAR.get(status, ("invalid", error.detail.partition("?")[0])))
    logger.error(crash_of(error, ()).traceback)
    return Problem("internal", "reeflog has a bug; its traceback is on the server's stderr")


def _plainly(found: dict[str, str]) -> str:
    key, message = found.get("key", "body"), found["message"]
    if key in ("after", "cursor") and "matching regex" in message:
        return f"{key} is not a cursor; give a page's `next`"
    if (key, message) == ("data", "'data'"):
        return "the body is missing; send the JSON that /openapi.json describes"
    return f"{key}: {message}"


def respond(_: Request[Any, Any, Any], error: Exception) -> Response[Problem]:
    problem = problem_of(error)
    headers = getattr(error, "headers", None) or _HEADERS.get(problem.cause)
    return Response(problem, status_code=STATUS[problem.cause], headers=headers)


def documented(*causes: Cause) -> dict[int, ResponseSpec]:
    """For the OpenAPI file: these, and what any route may answer."""
    every = ("invalid", "unauthorized", "forbidden", "refused", "busy", "storage", *causes)
    return {
        status: ResponseSpec(
            Problem,
            description=", ".join(cause for cause in STATUS if STATUS[cause] == status),
            generate_examples=False,
        )
        for status in sorted(status for cause, status in STATUS.items() if cause in every)
    }
