"""Functions and Keras's callbacks that act once for the job."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, Protocol, TypeVar, overload

from treadle._errors import BadRequest
from treadle.distributed._core.discovery import is_chief

#: The attribute that marks such a callback. `fit` sets it, and then chooses the worker itself.
MARK = "_acts_on_any_worker"


class _Callback(Protocol):
    def set_model(self, model: Any) -> None: ...


_Given = TypeVar("_Given", bound=_Callback)
_Returned = TypeVar("_Returned")


@overload
def chief_only(function: _Given) -> _Given: ...
@overload
def chief_only(function: Callable[..., _Returned]) -> Callable[..., _Returned | None]: ...
def chief_only(function: Any) -> Any:
    """`function` on the chief, and one that does nothing elsewhere: `log = chief_only(print)`.

    A Keras callback is changed and returned. In `distributed.fit` it then acts as ModelCheckpoint
    does: on the chief, or on its stand-in.
    """
    if not isinstance(function, type) and hasattr(function, "set_model"):
        return _marked(function)
    if not callable(function) or hasattr(function, "set_model"):
        raise BadRequest(
            f"chief_only was given {function!r:.100}, which is neither a function nor a callback",
            "pass one of them, as in chief_only(MyCallback())",
        )

    @functools.wraps(function)
    def on_chief(*arguments: Any, **keywords: Any) -> Any:
        # Asked at each call: the decoration may have happened on the client.
        return function(*arguments, **keywords) if is_chief() else None

    return on_chief


def _marked(callback: Any) -> Any:
    def gated(hook: Callable[..., None]) -> Callable[..., None]:
        def call(*arguments: Any, **keywords: Any) -> None:
            if getattr(callback, MARK) or is_chief():
                hook(*arguments, **keywords)

        return call

    for name in () if hasattr(callback, MARK) else dir(callback):
        hook = getattr(callback, name) if name.startswith("on_") else None
        # Keras's base class does nothing, and a step costs less while its hooks are left in place.
        is_idle = getattr(hook, "__qualname__", "") == f"Callback.{name}"
        if callable(hook) and not (is_idle and hook.__module__.startswith(("keras.", "tf_keras."))):
            setattr(callback, name, gated(hook))
    setattr(callback, MARK, False)
    return callback
