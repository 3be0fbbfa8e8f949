"""Records LangChain and LangGraph programs. It needs the extra: `pip install "stepseal[langchain]"`."""

import functools
import threading
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import BaseMessage, ToolMessage, convert_to_openai_messages
from langchain_core.outputs import ChatGeneration, LLMResult
from langchain_core.runnables.config import var_child_runnable_config

from ._calls import LLM_CALL, Call
from ._expected import Expected, Label
from ._flow import Flow
from ._log import Log
from ._native import Captured, is_identifier, model_usage
from ._scope import Strand
from ._transaction import Heads
from ._values import warn
from ._waiting import blocking

__all__ = ["StepsealHandler"]

_RUNNABLE_METHODS = ("invoke", "ainvoke", "stream", "astream")
_REASONING = ("reasoning", "thinking", "redacted_thinking")
_OWN_METADATA = ("ls_", "lc_", "langgraph_", "checkpoint_ns")


class _Observed(Call):
    """A call that LangChain reports. It can be recorded, but a replay cannot answer it."""

    # The call under `@log.step` that stands for the same thing, and is recorded in this one's place.
    twin: Call | None = None
    is_in_sequence = False
    # The group of the children that started last (see `_group`), and the causes that those siblings share.
    siblings: tuple[str, Heads] | None = None
    # In a replay: whether the call began after a fork went live, and the id of the step that matches it.
    _is_live = False
    _recorded: str | None = None
    # How many calls the replay had answered when this one began.
    _answered_before = 0

    def _expect(self) -> Expected | None:
        if replay := self.outer.scope.replay:
            self._is_live = replay._has_arrived()
            self._answered_before = replay.answered
            # A model's or a tool's step may be left for a twin that has not begun yet.
            if self.kind == "chain":
                self._find_recorded()
        return None

    def _find_recorded(self) -> None:
        replay = self.outer.scope.replay
        if replay and not self._is_live and (found := replay._find(self.label, self.input, self.outer, None)):
            self._recorded = found.id

    @property
    def is_written(self) -> bool:
        replay = self.outer.scope.replay
        return replay is None or self._is_live or replay._resumes and self._recorded is None

    def is_twin_of(self, step: Call) -> bool:
        if self.kind == LLM_CALL:
            return step.kind == LLM_CALL or step.label.name in _RUNNABLE_METHODS
        is_same_tool = step.label.name in (self.label.name, *_RUNNABLE_METHODS)
        return self.kind != "chain" and (is_same_tool or step.input.stored() == self.input.stored())

    def gives_way_to(self, inner: Call) -> None:
        if not isinstance(inner, _Observed) and self.is_open and self.is_twin_of(inner):
            self.twin = inner
            inner.kind = self.kind if inner.label.is_kind_assumed else inner.kind
            inner.within = self.within
            inner.meta = self.meta | inner.meta

    def end(self, output: object, error: BaseException | None, has_failed: bool) -> None:
        if self.twin:
            if self.twin.is_open:
                self.twin.meta = self.meta | self.twin.meta
            return self.skip(None)
        if self.kind != "chain" and not self._is_live and (replay := self.outer.scope.replay):
            if not replay._resumes:
                self._find_recorded()
            if self.outer.scope.plays_back and replay.answered == self._answered_before:
                warn(f"{self.label.name} really ran in a replay; wrap it in `log.step` to have it answered")
        if not self.is_written:
            return self.skip(self._recorded)
        # In a stream all the steps of a sequence begin at once, and end in turn.
        if self.is_in_sequence and self.outer.within:
            self.strand.base = self.log._flow.causes(self.outer)
        blocking(self.finishing(output, error, has_failed))


class StepsealHandler(BaseCallbackHandler):
    """A LangChain callback handler that records each chain, graph node, model call and tool as a step.

    Pass an instance in `config={"callbacks": [...]}`. A model or a tool that is also wrapped in `log.step` is
    recorded once.
    """

    raise_error = True
    # The handler runs in the caller's context, so that it sees the caller's run.
    run_inline = True

    def __init__(self, log: Log) -> None:
        self._log = log
        self._open: dict[UUID, _Observed] = {}
        self._lock = threading.Lock()
        log._flow.find_enclosing = functools.partial(_running_step, log._flow)

    def _start(
        self, kind: str, serialized: dict[str, Any] | None, input: object, event: dict[str, Any]
    ) -> None:
        label = _label(kind, serialized, event)
        flow = self._log._flow
        with self._lock:
            parent = self._open.get(event.get("parent_run_id"))  # type: ignore[arg-type]
            outer = flow.current()
            step = (
                outer.step if isinstance(outer.step, Call) and not isinstance(outer.step, _Observed) else None
            )
            if parent and not (step and outer.is_inside(parent.strand)):
                outer, step = parent.strand, None
            # A quick branch may end before the next begins, and is still its sibling.
            group = _group(event)
            causes = flow.causes(outer)
            if parent and not step:
                if parent.siblings and parent.siblings[0] == group:
                    causes = parent.siblings[1]
                parent.siblings = (group, causes) if group else None
            call = _Observed(self._log, label, Captured(input, True), outer, causes)
            if step and step.is_open and call.is_twin_of(step):
                call.twin = step
                call.strand.within = outer.within
                step.kind = kind if step.label.is_kind_assumed else step.kind
            call.is_in_sequence = not group and any(
                tag.startswith("seq:step:") for tag in event.get("tags") or []
            )
            self._open[event["run_id"]] = call

    def _end(
        self,
        run_id: UUID,
        output: object = ...,
        error: BaseException | None = None,
        has_failed: bool = False,
        **meta: Any,
    ) -> None:
        if call := self._open.pop(run_id, None):
            call.meta |= meta
            call.end(output, error, has_failed)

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
        usage = model_usage(Captured(None), Captured(messages[0])) if messages else {}
        self._end(run_id, answers[0] if len(answers) == 1 else answers, **usage)

    def on_chain_end(self, outputs: Any, *, run_id: UUID, **event: Any) -> None:
        # A stream's input is known only at its end.
        if event.get("inputs") is not None and run_id in self._open:
            self._open[run_id].input = Captured(event["inputs"], True)
        self._end(run_id, outputs)

    def on_tool_end(self, output: Any, *, run_id: UUID, **_: Any) -> None:
        if not isinstance(output, ToolMessage):
            return self._end(run_id, output)
        meta = {} if output.artifact is None else {"artifact": output.artifact}
        self._end(run_id, output.content, None, output.status == "error", **meta)

    def on_retriever_end(self, documents: Any, *, run_id: UUID, **_: Any) -> None:
        self._end(run_id, list(documents))

    def on_chain_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        # LangGraph pauses, and passes commands on, by raising.
        if any(cls.__name__ == "GraphBubbleUp" for cls in type(error).__mro__):
            self._end(run_id, interrupted=True)
        else:
            self._end(run_id, error=error)

    on_llm_error = on_tool_error = on_retriever_error = on_chain_error


def _label(kind: str, serialized: dict[str, Any] | None, event: dict[str, Any]) -> Label:
    metadata = event.get("metadata") or {}
    # `serialized` and the call's parameters may hold credentials, so only names are taken.
    name = event.get("name") or (serialized or {}).get("name") or kind
    meta: dict[str, Any] = {}
    if kind == LLM_CALL and "ls_model_name" in metadata:
        meta["model"] = metadata["ls_model_name"]
    if event.get("tool_call_id"):
        meta["call_id"] = event["tool_call_id"]
    if given := {key: item for key, item in metadata.items() if not key.startswith(_OWN_METADATA)}:
        meta["metadata"] = Captured(given, True)
    # A run may be named after the user's prompt, and a header is permanent.
    if not (name.isascii() and is_identifier(name)):
        name, meta["stepseal.name"] = kind, name
    return Label(kind, name, meta=meta, needs_result=False)


def _running_step(flow: Flow) -> Strand | None:
    """Returns the strand of the LangChain node or tool that is running, if any.

    That puts a function with `@log.step` within the node or tool that calls it.
    """
    manager: Any = (var_child_runnable_config.get() or {}).get("callbacks")
    for handler in getattr(manager, "handlers", ()):
        if isinstance(handler, StepsealHandler) and handler._log._flow is flow:
            return call.strand if (call := handler._open.get(manager.parent_run_id)) else None
    return None


def _group(event: dict[str, Any]) -> str | None:
    """Returns a name that the branches of one parallel step share, or None if the event is no such branch."""
    for tag in event.get("tags") or []:
        if tag.startswith(("graph:step:", "map:key:")):
            return "map" if tag.startswith("map") else tag
    # Tool calls are siblings, since a model asked for them all at once.
    return "tools" if event.get("tool_call_id") else None


def _as_chat(messages: list[BaseMessage]) -> list[Any]:
    return [converted for message in messages for converted in _converted(message)]


def _converted(message: BaseMessage) -> list[Any]:
    """Returns a message in OpenAI's form, with what that conversion drops, such as reasoning, put back."""
    try:
        *results, last = convert_to_openai_messages([message])
    except ValueError:
        # The message has a content block that the conversion does not know.
        return [message]
    extras = {name: item for name, item in message.additional_kwargs.items() if name != "tool_calls"}
    extras["invalid_tool_calls"] = getattr(message, "invalid_tool_calls", None)
    blocks = message.content if isinstance(message.content, list) else []
    kept = last["content"] if isinstance(last.get("content"), list) else []
    reasoning = [block for block in blocks if isinstance(block, dict) and block.get("type") in _REASONING]
    if dropped := [block for block in reasoning if block not in kept]:
        extras["reasoning"] = dropped
    return [*results, {name: item for name, item in extras.items() if item} | last]
