"""Moving about the viewer, and its forms, in Chromium."""

import json
import re

import pytest
from playwright.sync_api import expect

expect.set_options(timeout=20_000)


def log_in(page, served, token):
    page.goto(f"{served.url}/ui/")
    page.get_by_label("Token").fill(token)
    page.keyboard.press("Enter")
    expect(page.get_by_role("button", name="Log out")).to_be_visible()
    return page.url


def test_causes_stay_marked_on_other_pages(home, page, viewer):
    steps = [{"key": f"k{n}", "kind": "x", "parents": [f"k{n - 2}"] if n > 1 else []} for n in range(600)]
    home.append(*steps)
    page.goto(f"{viewer}run?name=main&from=250")
    page.locator("#n260 a").click()
    expect(page.locator("li.cause")).to_have_count(5)
    page.get_by_role("link", name="Previous").first.click()
    expect(page.locator("li.cause")).to_have_count(125)
    expect(page.locator("#panel h2")).to_contain_text("@260")
    page.get_by_role("link", name="Last").first.click()
    expect(page.locator("li.effect")).to_have_count(50)


def test_back_and_forward_show_the_earlier_selections(home, page, viewer):
    home.append(*({"kind": "x"} for _ in range(6)))
    page.goto(f"{viewer}run?name=main")
    for n in range(4):
        page.locator(f"#n{n} a").click()
        page.wait_for_url(f"**step={n}")
    for move, n in [(page.go_back, 2), (page.go_back, 1), (page.go_forward, 2)]:
        move()
        expect(page.locator("#panel h2")).to_contain_text(f"@{n}")
        expect(page.locator(".selected")).to_have_id(f"n{n}")


def test_the_top_box_takes_numbers_and_words_for_text(home, page, viewer):
    steps = [{"run": "nightly-build", "kind": "x"} for _ in range(20_000)]
    home.append(*steps, {"key": "404", "kind": "x", "output": "404 in 2026: add it"})
    for text in ["404", "2026", "add", "ightly", "@999999"]:
        page.get_by_role("search").get_by_role("textbox").fill(text)
        page.keyboard.press("Enter")
        expect(page.get_by_label("Text in a payload")).to_have_value(text)
        expect(page.locator("#found a")).to_have_count(int(text in "404 in 2026: add it"))
        if text == "ightly":
            expect(page.locator("#namesakes a")).to_have_text(["nightly-build"])
    page.goto(f"{viewer}go?to={json.loads(home.run('show', '@7', '--json'))['id'][:12]}")
    expect(page.locator(".selected")).to_have_id("n7")


def test_filters_take_what_people_type(home, page, viewer):
    home.append({"kind": "x", "agent": "planner", "time": "2026-03-31T18:00:20.5Z", "output": "needle"})
    times = ["2026-03-31", "2026-03-31 18:00", "2026-03-31 18:00:20 UTC"]
    for query in [
        "agent=planner+",
        "text=needle+",
        "run=+main+",
        *(f"since={time}&until={time}" for time in times),
    ]:
        page.goto(f"{viewer}runs?{query}")
        expect(page.locator("#found a")).to_have_count(1)


@pytest.mark.parametrize(
    ("view", "label", "typed", "cause"),
    [
        ("runs", "Since", "yesterday", "RFC 3339"),
        ("runs?until=2020-01-01", "Since", "2021-01-01", "later than"),
        ("runs", "Where", "meta.score", "compares nothing"),
        ("stats", "Where", "meta.score", "compares nothing"),
        ("stats", "Until", "31/01", "RFC 3339"),
        ("stats", "Run", "mian", "mian"),
        ("compare?a=main", "With this one", "mian", "mian"),
        ("page?path=p.md", "A version or snapshot, such as v1", "v9", "v9"),
    ],
)
def test_a_slip_comes_back_with_its_form(home, page, viewer, view, label, typed, cause):
    home.append({"kind": "x"})
    home.run("page", "put", "p.md", given="text")
    page.goto(viewer + view)
    page.get_by_label(label, exact=True).fill(typed)
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text(cause)
    expect(page.get_by_label(label, exact=True)).to_have_value(typed)


def test_text_in_some_runs_is_found_with_one_request(home, page, viewer):
    home.append(
        *({"run": "rare" if n < 4 else f"run {n // 50}", "kind": "x", "output": "the"} for n in range(25_000))
    )
    requests = []
    page.on("request", lambda request: "runs?" in request.url and requests.append(request.url))
    page.goto(f"{viewer}runs?text=the&run=RAR")
    expect(page.locator("#found a")).to_have_count(4)
    assert len(requests) == 1


def test_closing_the_panel_and_unfolding_keep_the_scroll_position(home, page, viewer):
    for run in "ab":
        home.append(*({"run": run, "kind": "x", "output": f"{n} {run * (n % 20 == 0)}"} for n in range(240)))
    page.goto(f"{viewer}run?name=a&step=150")
    top = page.locator("#n150").bounding_box()["y"]
    page.get_by_role("link", name="Close").click()
    expect(page.locator(".selected")).to_have_count(0)
    assert page.locator("#n150").bounding_box()["y"] == pytest.approx(top, abs=1)

    page.goto(f"{viewer}compare?a=a&b=b")
    rows = page.locator(".diff tr").count()
    (fold := page.get_by_role("link", name="15 steps the same").nth(8)).scroll_into_view_if_needed()
    scrolled = page.evaluate("scrollY")
    fold.click()
    expect(page.locator(".diff tr")).to_have_count(rows + 14)
    assert page.evaluate("scrollY") == scrolled > 0


def test_logging_out_ends_every_login_of_that_browser(served, page, browser):
    served.append({"kind": "x", "output": "PRIVATE"})
    with browser.new_context() as elsewhere:
        theirs = log_in(other := elsewhere.new_page(), served, served.token)
        first, second = (log_in(page, served, served.token) for _ in range(2))
        assert "PRIVATE" in page.request.get(f"{first}step?node=main").text()
        page.get_by_role("button", name="Log out").click()
        expect(page.get_by_label("Token")).to_be_visible()
        assert [page.goto(f"{start}step?node=main").status for start in (first, second)] == [401, 401]
        assert other.goto(theirs).ok


def test_an_audit_after_the_login_has_ended_asks_for_another(served, page):
    served.append({"kind": "x"})
    log_in(page, served, served.token)
    page.context.clear_cookies()
    page.get_by_role("button", name="Audit now").click()
    page.get_by_label("Token").fill(served.token)
    page.keyboard.press("Enter")
    expect(page.locator("#audit")).to_be_visible()


def test_a_mistyped_address_gives_a_page(served, page, viewer):
    for start in [viewer, log_in(page, served, served.token)]:
        for address in ["rnus", "runs/", "audit", "a/b/c", "../../runs"]:
            assert page.goto(start + address).status == 404
            expect(page.get_by_role("alert")).to_have_css("border-left-width", "4px")
        page.goto(f"{start}a/b")
        page.get_by_role("link", name="Go to the overview").click()
        expect(page.get_by_role("link", name="Runs")).to_be_visible()
    assert "error" in page.request.get(f"{served.url}/v1/rnus").json()


def test_downloads_with_and_without_payloads_have_different_names(home, page, viewer):
    home.append({"kind": "x", "output": 1})
    page.goto(f"{viewer}step?node=@0")
    links = page.get_by_role("link", name="Download").evaluate_all("links => links.map(link => link.href)")
    assert len({page.request.get(link).headers["content-disposition"] for link in links}) == 4


def test_stats_agree_with_the_command_and_lead_to_their_steps(corpus, home, page, viewer):
    page.get_by_role("link", name="Stats").click()
    page.get_by_label("A row for each").select_option("model")
    page.get_by_role("button", name="Count").click()
    page.wait_for_url("**by=model**")
    shown = [re.split(r"\t", row) for row in page.locator("#totals tbody tr").all_inner_texts()]
    printed = [re.split(r"  +", row.strip()) for row in home.run("stats", "--by", "model").splitlines()[1:]]
    assert sorted([cell or "-" for cell in row[1:]] for row in shown) == sorted(row[:-1] for row in printed)
    expect(page.locator("#plots h2")).to_contain_text(["Steps", "Tokens"])

    page.locator("#plots svg a").first.click()
    expect(page.locator(".total td").nth(1)).to_have_text("18")
    page.get_by_role("link", name="gpt-3.5-turbo").click()
    expect(page.locator("#found a")).to_have_count(1)
    page.goto(f"{viewer}runs?status=error&list=runs")
    failing = [
        json.loads(line)["run"] for line in home.run("runs", "--status", "error", "--json").splitlines()
    ]
    expect(page.locator("#found a")).to_have_text(failing[::-1])
