"""The error tree. A message names the cause and never quotes a prompt or a key."""

from collections.abc import Mapping


class SmoothGuardError(Exception):
    """Base of every error that smoothguard raises on purpose."""


class ConfigError(SmoothGuardError):
    """A setting, or a stored profile, policy or run, cannot be used."""


class InputError(SmoothGuardError):
    """A request or a row is malformed."""


class LimitError(InputError):
    """A request is past a stated limit."""


class ModelError(SmoothGuardError):
    """A model could not be loaded or called. An HTTP failure carries its status and retry headers."""

    def __init__(
        self, message: str, *, status: int | None = None, headers: Mapping[str, str] | None = None
    ) -> None:
        super().__init__(message)
        self.status = status
        self.headers = dict(headers or {})


class UndecidedError(SmoothGuardError):
    """Failed or inconclusive probes would have decided the vote. `__cause__` is the first failure."""


class DeadlineError(UndecidedError):
    """No verdict was reached in time."""
