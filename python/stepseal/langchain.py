"""Records LangChain and LangGraph programs. It needs the extra: `pip install "stepseal[langchain]"`."""

import dataclasses
import functools
import threading
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import BaseMessage, convert_to_openai_messages
from langchain_core.outputs import ChatGeneration, LLMResult
from langchain_core.runnables.config import var_child_runnable_config

from ._calls import Call
from ._expected import Label
from ._flow import Flow, Strand
from ._log import Log
from ._native import Captured, is_identifier
from ._transaction import Heads

__all__ = ["StepsealHandler"]


@dataclasses.dataclass
class _Open:
    call: Call
    is_in_sequence: bool
    # The group of the children that started last (see `_group`), and the causes that those siblings share.
    siblings: tuple[str, Heads] | None = None


class StepsealHandler(BaseCallbackHandler):
    """A LangChain callback handler that records each chain, graph node, model call and tool as a step.

    Pass an instance in `config={"callbacks": [...]}`.
    """

    raise_error = True
    # The handler runs in the caller's context, so that it sees the caller's run.
    run_inline = True

    def __init__(self, log: Log) -> None:
        self._log, self._open, self._lock = log, dict[UUID, _Open](), threading.Lock()
        log._flow.find_enclosing = functools.partial(_running_step, log._flow)

    def _start(
        self, kind: str, serialized: dict[str, Any] | None, input: object, event: dict[str, Any]
    ) -> None:
        metadata = event.get("metadata") or {}
        # `serialized` and the call's parameters may hold credentials, so only names are taken.
        name = event.get("name") or (serialized or {}).get("name") or kind
        meta: dict[str, Any] = {}
        if kind == "llm_call" and "ls_model_name" in metadata:
            meta["model"] = metadata["ls_model_name"]
        # A run may be named after the user's prompt, and a header is permanent.
        if not (name.isascii() and is_identifier(name)):
            name, meta["stepseal.name"] = kind, name
        with self._lock:
            parent = self._open.get(event.get("parent_run_id"))  # type: ignore[arg-type]
            outer = parent.call.strand if parent else self._log._flow.current()
            captured = Captured(input, True)
            if outer.scope.replay and not outer.scope.replay._has_arrived():
                # This may be the step that `until` names, so it is marked as used.
                outer.scope.replay._find(name, captured, outer, outer.scope.agent, None)
                return
            # A quick branch may end before the next begins, and is still its sibling.
            group = _group(event)
            is_sibling = parent and parent.siblings and parent.siblings[0] == group
            causes = (
                parent.siblings[1]
                if is_sibling and parent and parent.siblings
                else self._log._flow.causes(outer)
            )
            if parent:
                parent.siblings = (group, causes) if group else None
            call = Call(self._log, Label(kind, name, meta=meta), captured, outer, causes)
            is_in_sequence = not group and any(tag.startswith("seq:step:") for tag in event.get("tags") or [])
            self._open[event["run_id"]] = _Open(call, is_in_sequence)

    def _end(
        self, run_id: UUID, output: object = ..., error: BaseException | None = None, **meta: Any
    ) -> None:
        if opened := self._open.pop(run_id, None):
            opened.call.meta |= meta
            # In a stream all the steps of a sequence begin at once, and end in turn.
            if opened.is_in_sequence and opened.call.outer.within:
                opened.call.strand.base = self._log._flow.causes(opened.call.outer)
            opened.call.finish(output, error)

    def on_chain_start(self, serialized: dict[str, Any] | None, inputs: Any, **event: Any) -> None:
        self._start("chain", serialized, inputs, event)

    def on_chat_model_start(
        self, serialized: dict[str, Any], messages: list[list[BaseMessage]], **event: Any
    ) -> None:
        self._start(
            "llm_call",
            serialized,
            {"messages": _as_chat([one for batch in messages for one in batch])},
            event,
        )

    def on_llm_start(self, serialized: dict[str, Any], prompts: list[str], **event: Any) -> None:
        self._start("llm_call", serialized, {"prompts": prompts}, event)

    def on_tool_start(self, serialized: dict[str, Any], input_str: str, **event: Any) -> None:
        self._start("tool_call", serialized, event.get("inputs") or input_str, event)

    def on_retriever_start(self, serialized: dict[str, Any] | None, query: str, **event: Any) -> None:
        self._start("retrieval", serialized, query, event)

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **_: Any) -> None:
        generations = [one for batch in response.generations for one in batch]
        messages = [one.message for one in generations if isinstance(one, ChatGeneration)]
        answers = _as_chat(messages) or [one.text for one in generations]
        usage: Any = next(filter(None, (getattr(one, "usage_metadata", None) for one in messages)), {})
        tokens = {name: usage[name] for name in ("input_tokens", "output_tokens") if name in usage}
        self._end(run_id, answers[0] if len(answers) == 1 else answers, None, **tokens)

    def on_chain_end(self, outputs: Any, *, run_id: UUID, **event: Any) -> None:
        # A stream's input is known only at its end.
        if event.get("inputs") is not None and run_id in self._open:
            self._open[run_id].call.input = Captured(event["inputs"], True)
        self._end(run_id, outputs)

    def on_tool_end(self, output: Any, *, run_id: UUID, **_: Any) -> None:
        self._end(run_id, output.content if isinstance(output, BaseMessage) else output)

    def on_retriever_end(self, documents: Any, *, run_id: UUID, **_: Any) -> None:
        self._end(run_id, list(documents))

    def on_chain_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        # LangGraph pauses, and passes commands on, by raising.
        if any(cls.__name__ == "GraphBubbleUp" for cls in type(error).__mro__):
            self._end(run_id, interrupted=True)
        else:
            self._end(run_id, error=error)

    on_llm_error = on_tool_error = on_retriever_error = on_chain_error


def _running_step(flow: Flow) -> Strand | None:
    """Returns the strand of the LangChain node or tool that is running, if any.

    That puts a function with `@log.step` within the node or tool that calls it.
    """
    manager: Any = (var_child_runnable_config.get() or {}).get("callbacks")
    for handler in getattr(manager, "handlers", ()):
        if isinstance(handler, StepsealHandler) and handler._log._flow is flow:
            return opened.call.strand if (opened := handler._open.get(manager.parent_run_id)) else None
    return None


def _group(event: dict[str, Any]) -> str | None:
    """Returns a name that the branches of one parallel step share, or None if the event is no such branch."""
    for tag in event.get("tags") or []:
        if tag.startswith(("graph:step:", "map:key:")):
            return "map" if tag.startswith("map") else tag
    # Tool calls are siblings, since a model asked for them all at once.
    return "tools" if event.get("tool_call_id") else None


def _as_chat(messages: list[BaseMessage]) -> list[Any]:
    try:
        return convert_to_openai_messages(messages)
    except ValueError:
        # A message has a content block that the conversion does not know.
        return list(messages)
