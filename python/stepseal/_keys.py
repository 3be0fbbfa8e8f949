"""The keys of the steps that a process records."""

import itertools
import secrets


class Keys:
    """A source of keys of the form `py/EXECUTION/NUMBER`, by which a replay tells executions apart."""

    def __init__(self, process: str | None = None) -> None:
        self.process = process or secrets.token_hex(8)
        self._numbers = itertools.count()
        self._executions = itertools.count(1)

    def new_execution(self) -> str:
        return f"{self.process}.{next(self._executions)}"

    def new_key(self, execution: str) -> str:
        if execution.partition(".")[0] == self.process:
            return f"py/{execution}/{next(self._numbers)}"
        # The execution began in another process, before a fork or a crash.
        return f"py/{execution}/{self.process}.{next(self._numbers)}"
