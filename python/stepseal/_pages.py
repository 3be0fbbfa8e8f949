"""An agent's long-term memory."""

import dataclasses
import datetime as dt
from typing import Any, Literal, Self

from ._calls import wrap
from ._expected import Label
from ._native import InputError, NoPageError
from ._nodes import known_fields
from ._recorder import Recorder

Tier = Literal["working", "episodic", "semantic", "procedural"]


@dataclasses.dataclass(frozen=True)
class Page:
    """One version of a page. Only `Pages.get` gives its text."""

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
    """A log's pages. `at` names a snapshot or a version, such as "v2"."""

    def __init__(self, log: Recorder) -> None:
        self._log = log

    def get(self, path: str, *, at: str | None = None) -> Page | None:
        """A page with its text, unless there is none. In a run, reading it is a step."""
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
        """Writes a page, as an effect of the steps just before. What came after `base` is merged in.

        It gives the id of the page's version. A replay writes nothing until it goes live, and gives None.
        """
        return self._write(path, text, tier, base)

    def remove(self, path: str, *, base: Page | str | None = None) -> None:
        """Adds a version that says that the page is gone."""
        self._write(path, None, None, base)

    def _write(self, path: str, text: str | None, tier: Tier | None, base: Page | str | None) -> str | None:
        strand = self._log._flow.current()
        scope = strand.scope
        if scope.replay and not scope.replay._has_arrived():
            return None
        if scope.is_in_transaction:
            raise InputError("a page cannot be written inside a transaction")
        change = {
            "path": path,
            "text": text,
            "tier": tier,
            "base": base.id if isinstance(base, Page) else base,
        }
        version: str | None = self._log._ask_one(
            "pages/write",
            changes=[change],
            parents=list(scope.without_lost(self._log._flow.causes(strand))),
            agent=scope.agent,
        )["id"]
        return version

    def history(self, path: str) -> list[Page]:
        """Every version of a page, oldest first."""
        return [Page._of(page) for page in self._log._ask("page/history", path=path)]

    def diff(self, path: str, old: str | None = None, new: str | None = None) -> str:
        """A unified diff, by default of the last change."""
        return str(self._log._ask_one("page/diff", **{"path": path, "from": old, "to": new}))

    def restore(self, path: str, at: str) -> None:
        """Brings old text back as a new version."""
        self._log._ask("pages/restore", **{"path": path, "from": at})

    def all(self, *, tier: Tier | None = None, at: str | None = None) -> list[Page]:
        """The pages that there are, by path."""
        return [Page._of(page) for page in self._log._ask("pages", tier=tier, at=at)]
