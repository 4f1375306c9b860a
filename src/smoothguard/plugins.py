"""Calls users' own functions."""

import asyncio
import inspect
from collections.abc import Callable
from typing import Any

from smoothguard.blocking import ThreadPool
from smoothguard.errors import ConfigError, ModelError, SmoothGuardError

# They mostly wait for a network, so there are many more than cores.
_THREADS = ThreadPool(128, "smoothguard-plugin")


async def run_plugin(role: str, returns: Any, function: Callable[..., Any], *arguments: Any) -> Any:
    """Blocking or async, it does not stall the event loop. Its failure is a ModelError, and so no vote."""
    try:
        if inspect.iscoroutinefunction(function):
            result = function(*arguments)
        else:
            result = await asyncio.wrap_future(_THREADS.submit(function, *arguments))
        if inspect.isawaitable(result):
            result = await result
    except SmoothGuardError:
        raise
    except Exception as error:
        raise ModelError(f"the {role} raised {type(error).__name__}") from error
    if not isinstance(result, returns):
        raise ConfigError(f"the {role} must not return {type(result).__name__}")
    return result
