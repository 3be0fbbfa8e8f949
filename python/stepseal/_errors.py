"""Recording an exception, and remembering which steps it came out of."""

import traceback

from ._native import Captured

# The attribute of an exception that lists the keys of the steps that raised it. Its prefix keeps it unstored.
_FAILED_STEPS = "__stepseal_steps__"


def error_meta(error: BaseException) -> dict[str, object]:
    """Returns the entries of a step's meta that record an exception.

    The traceback has the last 20 frames, without source lines, which may hold a secret.
    """
    frames = [
        f"{frame.f_code.co_filename}:{line} {frame.f_code.co_name}"
        for frame, line in traceback.walk_tb(error.__traceback__)
        if not str(frame.f_globals.get("__name__")).startswith("stepseal.")
    ]
    return {"error": Captured(error, True), "traceback": frames[-20:]}


def note_failed_step(error: BaseException, key: str | None) -> None:
    if key:
        vars(error).setdefault(_FAILED_STEPS, []).append(key)


def failed_steps(error: BaseException) -> list[str]:
    """Returns the keys of the steps that raised an exception, or one that it was raised from or groups."""
    keys: list[str] = []
    waiting, seen = [error], set()
    while waiting:
        if id(error := waiting.pop()) in seen:
            continue
        seen.add(id(error))
        keys += vars(error).get(_FAILED_STEPS, [])
        # On Ctrl-C, asyncio cancels its task and then raises KeyboardInterrupt while handling that.
        cause = error.__cause__ if isinstance(error, Exception) else error.__context__
        waiting += [cause] if cause else []
        waiting += error.exceptions if isinstance(error, BaseExceptionGroup) else []
    return keys
