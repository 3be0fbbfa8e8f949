"""Stages of thinking before and after a generation."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import inspect
from collections.abc import AsyncIterator, Awaitable, Callable, Generator, Iterable, Iterator, Mapping
from typing import Any

from ._expected import Label
from ._pages import Pages
from ._recorder import Recorder
from ._signatures import Function, parameters_of, receiver_of
from ._wrappers import wrap

REVIEW = "Review your draft. Reply with nothing but the final answer, corrected if it needs to be."


@dataclasses.dataclass(frozen=True)
class Thought:
    """The argument of a reflection stage. A prompt or a draft is text, content blocks or chat messages."""

    prompt: Any
    # The generated draft in an `after` stage, and None in a `before` stage.
    draft: Any
    metadata: Mapping[str, Any]
    # The text of the memory pages that were asked for, by path.
    pages: Mapping[str, str]

    @property
    def blocks(self) -> list[Any]:
        """The draft or, before there is one, the prompt, as content blocks."""
        return _blocks(self.prompt if self.draft is None else self.draft)

    @property
    def text(self) -> str:
        """The text of the text blocks in `blocks`, joined by newlines."""
        return "\n".join(
            block["text"] for block in self.blocks if isinstance(block, dict) and block.get("type") == "text"
        )


# A stage of thinking. It returns a replacement for the prompt or the draft, or None to leave it unchanged.
Stage = Callable[[Thought], Any]


def _is_chat(content: Any) -> bool:
    return (
        isinstance(content, list)
        and bool(content)
        and all(isinstance(one, dict) and "role" in one for one in content)
    )


def _blocks(content: Any) -> list[Any]:
    if _is_chat(content) or _is_chat([content]):
        messages = content if isinstance(content, list) else [content]
        return [block for message in messages for block in _blocks(message.get("content") or [])]
    return content if isinstance(content, list) else [{"type": "text", "text": str(content)}]


def self_reflection(model: Function, prompt: str = REVIEW) -> Stage:
    """Returns a stage for the `after` of `Log.reflect`, which has `model` review the draft.

    The model is asked in the form that the original prompt had: text, content blocks or chat messages.
    """

    def review(thought: Thought) -> Any:
        memory = [f"Memory, from {path}:\n{text}" for path, text in thought.pages.items()]
        if _is_chat(thought.prompt):
            draft = (
                thought.draft
                if _is_chat([thought.draft])
                else {"role": "assistant", "content": thought.draft}
            )
            return model(
                [*thought.prompt, draft, {"role": "user", "content": "\n\n".join([*memory, prompt])}]
            )
        parts = [*memory, "The request:", thought.prompt, "Your draft:", thought.draft, prompt]
        if any(isinstance(part, list) for part in parts):
            return model([block for part in parts for block in _blocks(part)])
        return model("\n\n".join(map(str, parts)))

    return review


def reflect(
    log: Recorder,
    store: Pages,
    record: Callable[[Function], Function],
    generate: Function,
    before: Stage | None,
    after: Stage | None,
    pages: Iterable[str],
) -> Function:
    name, paths = getattr(generate, "__name__", "generate"), list(pages)
    drafting = generate if getattr(generate, "_stepseal_log", None) is log else record(generate)

    @contextlib.contextmanager
    def reflecting() -> Iterator[None]:
        outer = log._flow.current()
        with log._flow.block(
            outer,
            dataclasses.replace(outer.scope, is_reflecting=True),
            log._flow.causes(outer),
            is_cause=True,
        ):
            yield

    def as_step(stage: Stage, kind: str, when: str) -> Function:
        def think(prompt: Any, draft: Any, metadata: Mapping[str, Any]) -> Any:
            memory = {path: page.text or "" for path in paths if (page := store.get(path))}
            kept, answer = prompt if draft is None else draft, stage(Thought(prompt, draft, metadata, memory))
            return (
                _awaited_or(answer, kept)
                if inspect.isawaitable(answer)
                else kept
                if answer is None
                else answer
            )

        label = Label(kind, f"{when} {name}", meta={"pages": paths} if paths else None)
        return wrap(log, think, lambda arguments: (label, arguments))

    first, last = (
        before and as_step(before, "reasoning", "before"),
        after and as_step(after, "reflection", "after"),
    )

    names = list(parameters_of(generate))
    place = 1 if receiver_of(generate) else 0

    def stages(args: list[Any], kwargs: dict[str, Any]) -> Generator[Any, Any, Any]:
        """Runs the stages and the generation, yielding each result for the caller to await and send back."""
        metadata = (kwargs.get("metadata") if "metadata" in names else kwargs.pop("metadata", None)) or {}
        given: Any = args if place < len(args) else kwargs
        where = place if given is args else next((name for name in [*names, *kwargs] if name in kwargs), None)
        if where is None:
            raise TypeError(f"{name}() needs its prompt")
        is_outermost = not log._flow.current().scope.is_reflecting
        if first and is_outermost:
            with reflecting():
                given[where] = yield first(given[where], None, metadata)
        draft = yield drafting(*args, **kwargs)
        if last and is_outermost:
            if isinstance(draft, (Iterator, AsyncIterator)):
                raise TypeError(
                    f"a stage after {name}() needs the whole draft, so that must not give a stream"
                )
            with reflecting():
                return (yield last(given[where], draft, metadata))
        return draft

    def reflected(*args: Any, **kwargs: Any) -> Any:
        steps, given = stages(list(args), kwargs), None
        with contextlib.closing(steps):
            while True:
                try:
                    given = steps.send(given)
                except StopIteration as end:
                    return end.value
                if inspect.iscoroutine(given):
                    given.close()
                    raise TypeError(f"{name}() or a stage gave a coroutine, so {name} must be an `async def`")

    async def reflected_async(*args: Any, **kwargs: Any) -> Any:
        steps, given = stages(list(args), kwargs), None
        with contextlib.closing(steps):
            while True:
                try:
                    given = steps.send(await given if inspect.isawaitable(given) else given)
                except StopIteration as end:
                    return end.value

    return functools.wraps(generate)(reflected_async if inspect.iscoroutinefunction(generate) else reflected)


async def _awaited_or(answer: Awaitable[Any], kept: Any) -> Any:
    return kept if (result := await answer) is None else result
