import asyncio

import stepseal


def test_stages_surround_a_generation_and_the_draft_stays(log):
    log.pages.put("style.md", "Be brief.")

    def before(thought):
        return f"{thought.pages['style.md']} {thought.text} ({thought.metadata['user']})"

    def model(prompt):
        return f"Answer to: {prompt}"

    answer = log.reflect(model, before=before, after=lambda thought: thought.text.upper(), pages="style.md")
    assert answer("Why?", metadata={"user": "u1"}) == "ANSWER TO: BE BRIEF. WHY? (U1)"
    thinking, draft, reflection = log.nodes("main")
    assert [step.kind for step in (thinking, draft, reflection)] == ["reasoning", "llm_call", "reflection"]
    assert (draft.parents, reflection.parents) == ([thinking.id], [draft.id])
    changes = {change.path: change for change in log.diff(draft, reflection).differences[0].changes}
    assert (changes["output"].before, changes["output"].after) == (draft.output, reflection.output)


def test_a_stage_that_gives_nothing_keeps_the_draft(log):
    assert log.reflect(str.upper, before=lambda _: None, after=lambda _: None)("a") == "A"


def test_a_reflection_never_triggers_another_and_replays(log):
    asked = []

    async def model(prompt):
        asked.append(prompt)
        return f"draft {len(asked)}"

    answer = log.reflect(model, after=stepseal.self_reflection(lambda prompt: answer(prompt), "Check it."))
    picture = [{"type": "text", "text": "What is this?"}, {"type": "image", "data": b"\x89PNG"}]
    assert asyncio.run(answer(picture)) == "draft 2"
    assert picture[1] in asked[1] and [block["text"] for block in asked[1][-2:]] == ["draft 1", "Check it."]
    assert len(log.nodes(kind="reflection")) == 1
    with log.replay("main"):
        assert asyncio.run(answer(picture)) == "draft 2"
    assert len(asked) == 2


def test_a_method_that_takes_chat_messages_is_reviewed_in_that_form(log):
    def model(messages):
        return " ".join(message["role"] for message in messages)

    class Agent:
        def answer(self, messages, metadata):
            return f"for {metadata['user']}"

        answer = log.reflect(
            answer, before=lambda thought: seen.append(thought.text), after=stepseal.self_reflection(model)
        )

    seen, chat = [], [{"role": "user", "content": "Why?"}]
    assert Agent().answer(messages=chat, metadata={"user": "u1"}) == "user assistant user"
    assert (seen, log.nodes(kind="llm_call")[0].output) == (["Why?"], "for u1")
