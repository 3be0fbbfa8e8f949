"""How the viewer and the report show text, in Chromium."""

import json

import pytest
from playwright.sync_api import expect

expect.set_options(timeout=20_000)
# "LY315 was cancelled, but LY317 leaves on time", in Hebrew and in Arabic.
FLIGHTS = ["LY315 בוטלה, אבל LY317 יוצאת בזמן", "LY315 ألغيت، لكن LY317 تقلع في موعدها"]
PLACE_OF = """(element, text) => {
    const texts = document.createTreeWalker(element, NodeFilter.SHOW_TEXT);
    while (texts.nextNode() && !texts.currentNode.data.includes(text));
    const range = new Range(), start = texts.currentNode.data.indexOf(text);
    range.setStart(texts.currentNode, start);
    range.setEnd(texts.currentNode, start + text.length);
    return range.getBoundingClientRect().toJSON();
}"""


def is_inside(element, text):
    box, place = element.bounding_box(), element.evaluate(PLACE_OF, text)
    return box["x"] - 1 <= place["left"] and place["right"] <= box["x"] + box["width"] + 1


def open_report(home, page, run):
    home.run("bundle", run, "--reveal", "input,output,meta", "-o", "run.bundle")
    home.run("verify", "run.bundle", "--key", home.key, "-o", "report.html")
    page.goto((home.folder / "report.html").as_uri())


@pytest.mark.parametrize("sentence", FLIGHTS)
def test_text_from_right_to_left_has_its_clauses_in_order(home, page, viewer, sentence):
    words = sentence.split()
    home.append(
        {"kind": "message", "output": f"In English first.\n{sentence}"},
        {"kind": "message", "output": sentence + f" {words[-1]}" * 60},
        {"kind": "tool_call", "input": {"note": sentence + f" {words[-1]}" * 60}},
    )
    page.goto(f"{viewer}run?name=main&step=0")
    for view in ["viewer", "report"]:
        text = page.locator("[data-field=output] .text").first
        lefts = [text.evaluate(PLACE_OF, word)["left"] for word in words]
        assert lefts == sorted(lefts, reverse=True), view
        assert text.evaluate(PLACE_OF, "In")["left"] < text.evaluate(PLACE_OF, "English")["left"]
        for row in ["#n1", "#n2"]:
            gist = page.locator(f"{row} [dir=rtl]")
            assert is_inside(gist, "LY315") and is_inside(page.locator(f"{row} .what"), "LY315"), view
        open_report(home, page, "main")


def test_a_huge_text_comes_a_piece_at_a_time(home, page, viewer):
    home.append({"kind": "message", "output": "".join(f"{FLIGHTS[1]} {n} " for n in range(80_000))})
    page.goto(f"{viewer}step?node=@0")
    output = page.locator("[data-field=output]")
    for pieces in range(1, 4):
        output.get_by_role("link", name="Show more").click()
        expect(output.get_by_role("link", name="characters left")).to_be_visible()
        expect(output.locator(".text")).to_have_count(pieces)
    numbers = [int(word) for word in output.inner_text().split("Show more")[0].split() if word.isdigit()]
    assert 500 < len(numbers) < 1000 and numbers == list(range(len(numbers)))

    open_report(home, page, "main")
    expect(page.locator(".command")).to_be_visible()
    assert " 79999 " in page.locator("[data-field=output]").text_content()


def test_a_search_hit_is_in_view(home, page, viewer):
    lines = [f"line {n}" for n in range(200_000)]
    lines[150_000] = "the Needle"
    home.run("page", "put", "long.md", given="\n".join(lines))
    chat = [{"role": "user", "content": "turn"}] * 30
    chat[3] = {"role": "user", "content": {"deep": [0] * 200 + ["word " * 9000 + "a n\\u0065edle"]}}
    home.append({"kind": "llm_call", "input": chat})
    for place, marked in enumerate(["n\\u0065edle", "Needle"]):
        page.goto(f"{viewer}runs?text=needle")
        page.locator("#found a").nth(place).click()
        expect(page.locator("mark")).to_have_text(marked)
        expect(page.locator("mark")).to_be_in_viewport()
    assert len(page.content()) < 200_000
    page.get_by_label("Text to find").fill("line 199999")
    page.keyboard.press("Enter")
    expect(page.locator("mark")).to_have_text("line 199999")


def test_terminal_output_is_monospaced_and_has_no_colour_codes(home, page, viewer):
    home.append(
        {"kind": "message", "output": "\x1b[1;31mFAILED\x1b[0m \x1b]8;;file:///a\x07test_a\x1b]8;;\x1b\\"},
        {"kind": "observation", "output": "a  b\nc  d"},
        {"kind": "message", "output": "prose"},
    )
    page.goto(f"{viewer}run?name=main&step=0")
    expect(page.locator("#panel .text")).to_have_text("FAILED test_a")
    assert "[0m" not in page.content()
    open_report(home, page, "main")
    fonts = page.locator(".payload .text").evaluate_all(
        "all => all.map(one => getComputedStyle(one).fontFamily)"
    )
    assert ["monospace" in font for font in fonts] == [True, True, False] and "[0m" not in page.content()


def test_names_that_differ_at_their_ends_are_shown_whole(home, page, viewer):
    names = [f"projects/customer-support/europe/tickets-of-the-first-quarter/summary-{end}" for end in "ab"]
    for name in names:
        home.append({"run": name, "kind": "message", "output": "needle"})
        home.run("page", "put", name, given="text")
    page.set_viewport_size({"width": 1280, "height": 800})
    for view in ["runs?text=needle", "runs", "pages", "stats?by=run", ""]:
        page.goto(viewer + view)
        for name in names:
            cell = page.locator("td", has=page.get_by_text(name))
            assert is_inside(cell, name[:8]) and is_inside(cell, name[-9:]), view
    for width in [390, 920, 1000, 1220, 1280]:
        page.set_viewport_size({"width": width, "height": 800})
        page.goto(viewer + "pages")
        assert page.locator("td", has=page.get_by_text(names[0])).bounding_box()["width"] > 200, width


@pytest.mark.parametrize("start", ["x" * 900, "word " * 180, "字" * 900], ids=["a word", "words", "Chinese"])
def test_a_late_difference_is_shown(home, page, viewer, start):
    home.append(
        *({"run": run, "kind": "x", "output": start + end} for run, end in [("a", "old"), ("b", "new")])
    )
    for view in ["compare?a=a&b=b", "compare?a=@0&b=@1"]:
        page.goto(viewer + view)
        expect(page.locator("del").first).to_have_text("old")
        expect(page.locator("ins").first).to_have_text("new")


def test_a_version_to_merge_is_marked_and_compared_with_its_base(home, page, viewer):
    text = "one\n2\n3\n4\n5\n6\n7\n8\nnine\n"
    home.run("page", "put", "p.md", given=text)
    home.run("page", "put", "p.md", given=text.replace("one", "theirs"))
    home.run("page", "put", "p.md", "--base", "v1", given=text.replace("nine", "ours"))
    page.goto(f"{viewer}page?path=p.md&version=3")
    expect(page.locator("h1")).to_contain_text("to merge")
    expect(page.locator("#changes")).to_contain_text("Since v1")
    expect(page.locator(".patch :is(del, ins) .text")).to_have_text(["nine", "ours"])


def test_a_subagent_has_its_own_time_and_durations(corpus, home, page, viewer):
    runs = [json.loads(line) for line in home.run("runs", "--json").splitlines()]
    (subagent,) = (run["run"] for run in runs if "/agent-" in run["run"])
    page.goto(f"{viewer}run?name={subagent}")
    expect(page.locator("#figures")).to_contain_text("13.4 min")
    for _ in ["viewer", "report"]:
        expect(page.locator(".legend .span")).to_have_text("over 13.4 min")
        assert page.locator(".took:not(:empty)").count() >= 31
        open_report(home, page, subagent)


def test_on_a_phone_a_run_is_mostly_text(home, page, viewer):
    starts = [{"key": f"s{n}", "kind": "message", "agent": f"agent{n % 8}", "parents": []} for n in range(32)]
    home.append(*starts, {"kind": "merge", "parents": [step["key"] for step in starts]})
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(f"{viewer}run?name=main")
    for _ in ["viewer", "report"]:
        assert page.locator("#n32 .what").bounding_box()["width"] > 0.7 * 360
        open_report(home, page, "main")
