"""An agent's long-term memory."""

import dataclasses
import datetime as dt
from collections.abc import Callable
from typing import Any, Literal, Self

from ._expected import Label
from ._native import InputError, NoPageError
from ._nodes import known_fields
from ._recorder import Recorder
from ._wrappers import wrap

Tier = Literal["working", "episodic", "semantic", "procedural"]


@dataclasses.dataclass(frozen=True)
class Page:
    """One version of a memory page. Only `Pages.get` fills in `text`."""

    path: str
    version: int
    id: str
    tier: Tier
    removed: bool
    agent: str | None = None
    time: dt.datetime | None = None
    text: str | None = None

    @classmethod
    def _of(cls, fields: dict[str, Any]) -> Self:
        return cls(**known_fields(cls, fields))


class Pages:
    """A log's memory pages. In the methods, `at` names a snapshot or a version, such as "v2"."""

    def __init__(self, log: Recorder) -> None:
        self._log = log

    def get(self, path: str, *, at: str | None = None) -> Page | None:
        """Returns a page with its text, or None if there is no such page.

        Inside a run's block, reading the current version is recorded as a step. Raises `InputError` if `at`
        names no snapshot or version, or if the text was erased.
        """
        if at is not None or self._log._flow.current().scope.block is None:
            return self._read(path, at)

        def version_of(path: str) -> str | None:
            return page.id if (page := self._read(path, None)) else None

        label = Label("memory_read", "page", is_given=True, is_optional=True)
        version = wrap(self._log, version_of, lambda arguments: (label, arguments))(path)
        return self._read(path, version) if version else None

    def _read(self, path: str, at: str | None) -> Page | None:
        try:
            return Page._of(self._log._ask_one("page", path=path, at=at))
        except NoPageError:
            return None

    def put(
        self, path: str, text: str, *, tier: Tier | None = None, base: Page | str | None = None
    ) -> str | None:
        """Writes a new version of a page, caused by the steps just before, and returns the version's id.

        Changes made since the version `base` are merged in. A replay writes nothing until it goes live, and
        returns None unless it replays a take. Raises `CheckError` if the changes cannot be merged, and
        `InputError` inside a transaction.
        """
        return self._write(path, text, tier, base)

    def remove(self, path: str, *, base: Page | str | None = None) -> None:
        """Removes a page by adding a version that marks it as removed. Earlier versions stay.

        Raises `CheckError` if the page has changed since `base`, and `InputError` inside a transaction.
        """
        self._write(path, None, None, base)

    def _change(self, path: str, write: Callable[[], str | None]) -> str | None:
        """Calls `write`, unless a replay is playing steps back. Raises `InputError` inside a transaction.

        In a take the change is also a step, so that a resumed run does not make it again.
        """

        def change(path: str) -> str | None:
            scope = self._log._flow.current().scope
            if scope.replay and not scope.replay._resumes and not scope.replay._has_arrived():
                return None
            if scope.is_in_transaction:
                raise InputError("a page cannot be written inside a transaction")
            return write()

        if not self._log._flow.current().scope.is_take:
            return change(path)
        label = Label("memory_write", "write_page", is_given=True, is_optional=True)
        version: str | None = wrap(self._log, change, lambda arguments: (label, arguments))(path)
        return version

    def _write(self, path: str, text: str | None, tier: Tier | None, base: Page | str | None) -> str | None:
        change = {
            "path": path,
            "text": text,
            "tier": tier,
            "base": base.id if isinstance(base, Page) else base,
        }

        def write() -> str | None:
            strand = self._log._flow.current()
            parents = list(strand.scope.without_lost(self._log._flow.causes(strand)))
            written = self._log._ask_one(
                "pages/write", changes=[change], parents=parents, agent=strand.scope.agent
            )
            version: str | None = written["id"]
            return version

        return self._change(path, write)

    def history(self, path: str) -> list[Page]:
        """Returns every version of a page, oldest first. Raises `InputError` if the page never existed."""
        return [Page._of(page) for page in self._log._ask("page/history", path=path)]

    def diff(self, path: str, old: str | None = None, new: str | None = None) -> str:
        """Returns a unified diff between two versions of a page, by default of the last change.

        Raises `InputError` if the page or a version does not exist, or if a version's text was erased.
        """
        return str(self._log._ask_one("page/diff", **{"path": path, "from": old, "to": new}))

    def restore(self, path: str, at: str) -> None:
        """Writes the text that a page had at a snapshot or version as a new version.

        Raises `InputError` if `at` names no snapshot or version, if the page did not exist then, and inside
        a transaction.
        """

        def write() -> None:
            self._log._ask("pages/restore", **{"path": path, "from": at})

        self._change(path, write)

    def all(self, *, tier: Tier | None = None, at: str | None = None) -> list[Page]:
        """Returns the pages that exist now, or at the snapshot `at`, sorted by path.

        Raises `InputError` if `at` names no snapshot.
        """
        return [Page._of(page) for page in self._log._ask("pages", tier=tier, at=at)]
