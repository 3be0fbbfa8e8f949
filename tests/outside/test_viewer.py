"""The viewer and the report, in Chromium."""

import http.server
import json
import re
import shlex
import threading
from urllib.parse import parse_qs, urldefrag, urljoin, urlsplit

import pytest
from playwright.sync_api import expect

expect.set_options(timeout=20_000)
MARKUP = (
    """"'></title></svg></style><img src=/loaded onerror=alert(1)><script>alert(2)</script>![x](/loaded)"""
)
OWN_ELEMENTS = "script:not([src='viewer.js']), img, iframe, object, [onerror], [style]"


def indexes(page, selector):
    return page.locator(selector).evaluate_all("rows => rows.map(row => +row.id.slice(1))")


def listed(home, *command):
    return [json.loads(line)["index"] for line in home.run(*command, "--format", "json").splitlines()]


def download(page, home, name):
    with page.expect_download() as started:
        page.get_by_role("link", name=name, exact=True).click()
    started.value.save_as(file := home.folder / started.value.suggested_filename)
    return json.loads(home.run("verify", file, "--key", home.key, "--json"))


def crawl(page, start):
    """Visits all that can be reached by links, and gives the bodies of the answers, by address."""
    waiting, bodies = [start], {}
    while waiting:
        if (address := urldefrag(waiting.pop()).url) in bodies:
            continue
        assert address.startswith(start)
        answer = page.request.get(address)
        assert answer.status in (200, 403), address
        bodies[address] = answer.body()
        if "html" in answer.headers["content-type"]:
            page.goto(address)
            assert page.locator(OWN_ELEMENTS).count() == 0, address
            links = page.locator("a").evaluate_all("links => links.map(link => link.getAttribute('href'))")
            waiting += [urljoin(page.url, link) for link in links]
    return bodies


def record_everything(home, header, payload):
    chat = [{"role": header[:60], "content": [{"type": "text", "text": payload}]}] * 8
    step = {name: header for name in ["run", "agent", "kind", "name"]} | {"status": "error"}
    step |= {
        "input": {"messages": chat},
        "output": payload * 300,
        "meta": {payload: [payload], "model": payload},
    }
    home.append(step | {"key": f"key {header}"}, step | {"within": f"key {header}", "output": payload})
    home.run("fork", "@0", f"fork {header}")
    home.run("tag", f"tag {header}", "@0")
    home.run("annotate", "@0", payload)
    for version in "12":
        home.run("page", "put", f"{header.replace('/', '')}.md", given=payload + version)
    home.run("snapshot", f"snapshot {header}")


def test_a_step_is_found_followed_and_proven(corpus, home, page, viewer):
    before = home.run("checkpoint")
    page.keyboard.press("/")
    page.keyboard.type("sofia_kim_7287\n")
    page.get_by_label("Kind").fill("tool_call")
    page.get_by_role("button", name="Search").click()
    page.locator("#found a").first.click()
    expect(page.locator("#panel")).to_contain_text("sofia_kim_7287")
    (found,) = indexes(page, ".selected")
    assert indexes(page, "li.cause") == listed(home, "trace", f"@{found}")[:-1]
    assert indexes(page, "li.effect") == listed(home, "impact", f"@{found}")[1:]

    page.locator("[data-relation='Caused by'] a").click()
    (cause, _) = listed(home, "trace", f"@{found}", "--depth", "1")
    expect(page.locator(f"#n{cause}")).to_contain_class("selected")
    page.keyboard.press("j")
    expect(page.locator(f"#n{cause + 1}")).to_contain_class("selected")
    assert parse_qs(urlsplit(page.url).query)["step"] == [str(cause + 1)]

    page.get_by_role("link", name="Open, with its proof").click()
    assert download(page, home, "Download proof")["node"]["withheld"]
    assert download(page, home, "Download proof with payloads")["node"] == json.loads(
        home.run("show", f"@{cause + 1}", "--json")
    )
    assert download(page, home, "Download bundle")["bundle"] == "causes"
    assert home.run("checkpoint") == before
    home.run("snapshot")
    page.reload()
    assert download(page, home, "Download run's bundle")["bundle"] == "run"


def test_two_runs_open_at_their_first_divergence(corpus, home, page, viewer):
    a, b = "tau-airline-gpt4o-trial0/3", "tau-airline-gpt4o-trial1/3"
    page.goto(f"{viewer}run?name={a}")
    page.get_by_label("Another run").fill(b)
    page.keyboard.press("Enter")
    expect(page.locator("#summary")).to_contain_text("They part after 2 steps")
    expect(page.locator("#first")).to_be_in_viewport()
    expect(page.locator("#first ~ .change ins").first).to_contain_text("adjust my return flight")
    for side, run in enumerate([a, b], 1):
        shown = page.locator(f".diff td:nth-child({side}) .index").all_inner_texts()
        own = [f"@{json.loads(line)['index']}" for line in home.run("log", run, "--json").splitlines()]
        assert shown == [index for index in own if index in shown] and len(shown) > len(own) / 2


def test_markup_in_every_field_is_only_text(home, page, viewer):
    record_everything(home, MARKUP, MARKUP)
    requested = []
    page.on("request", lambda request: requested.append(request.url))
    views = {urlsplit(address).path.split("/")[-1] for address in crawl(page, viewer)}
    assert views >= {"", "runs", "stats", "run", "step", "value", "pages", "page", "proof", "bundle"}
    for view in [
        "compare?a=@0&b=@1",
        "runs?text=alert",
        "step?node=@1",
        "page?path=" + MARKUP.replace("/", "") + ".md",
    ]:
        page.goto(viewer + view)
        expect(page.locator("main")).to_contain_text("<script>alert(2)</script>")
        assert page.locator(OWN_ELEMENTS).count() == 0

    home.run("bundle", MARKUP, "--reveal", "input,output,meta", "-o", "run.bundle")
    home.run("verify", "run.bundle", "--key", home.key, "--html", "report.html")
    page.goto(report := (home.folder / "report.html").as_uri())
    expect(page.locator("#step1 [data-field=output] .text")).to_have_text(MARKUP)
    assert page.locator(f"{OWN_ELEMENTS}, script, link").count() == 0
    assert all(url == report or url.startswith(viewer) for url in requested)


def test_a_read_token_sees_no_payload_and_a_revoked_one_nothing(served, page):
    record_everything(served, "header", "PRIVATE")
    start, token = f"{served.url}/ui/", served.run("token", "create", "--role", "read").strip()
    assert page.goto(f"{start}step?node=@1").status == 401
    page.get_by_label("Token").fill(served.run("token", "create", "--role", "append"))
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("may only append")
    page.get_by_label("Token").fill(token)
    page.keyboard.press("Enter")
    expect(page.locator("[data-field=output]")).to_contain_text("withheld")
    assert token not in str(page.context.cookies())
    assert page.context.cookies([start, served.url]) == []

    start = urljoin(page.url, ".")
    bodies = crawl(page, start)
    assert len(bodies) > 20 and not any(b"PRIVATE" in body for body in bodies.values())
    refused = ["runs?text=P", "runs?where=output~P", "value?node=0&field=output", "value?run=header"]
    refused += ["stats?by=model", "stats?where=output~P"]
    refused += ["compare?a=@0&b=@1", "proof?node=0&payloads=true", "bundle?run=header&payloads=true"]
    assert {page.request.get(start + view).status for view in refused} == {403}
    assert "PRIVATE" not in page.request.get(f"{start}json?node=0").text()
    assert page.request.post(f"{start}audit").status == 403
    assert page.request.get(f"{served.url}/v1/nodes").status == 401
    admin = {"Authorization": f"Bearer {served.token}"}
    assert "PRIVATE" in page.request.get(f"{start}step?node=@1", headers=admin).text()
    served.run("token", "revoke", token)
    assert page.goto(start).status == 401


def test_without_the_link_nothing_is_shown(home, page, viewer):
    page.context.clear_cookies()
    for view in ["", "runs", "login?code=wrong", "login"]:
        assert page.goto(viewer + view).status == 401
    home.run("ui", "--listen", "192.0.2.1:0", status=2)


def test_a_program_on_another_port_gets_no_cookie(page, viewer):
    cookies = []

    class Other(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            cookies.append(self.headers["Cookie"])
            self.send_response(200)
            self.end_headers()

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Other) as other:
        threading.Thread(target=other.serve_forever, daemon=True).start()
        for path in ["/", "/ui/", "/ui/runs"]:
            page.goto(f"http://127.0.0.1:{other.server_port}{path}")
        other.shutdown()
    assert set(cookies) == {None} and page.goto(viewer).ok


def test_the_overview_says_only_what_was_checked(home, page, viewer):
    expect(page.locator("main")).to_contain_text("stepseal import")
    home.append({"kind": "message", "output": "Refunded 38"})
    page.reload()
    expect(page.locator("#audit h2")).to_have_text("Not audited")
    home.run("verify", "--key", home.key)
    home.append({"kind": "message"})
    page.reload()
    expect(page.locator("#audit")).to_contain_text(
        re.compile("passed.*key that was given.*not cover the 1 node")
    )
    (segment,) = home.folder.glob(".stepseal/segments/*.hot")
    segment.write_bytes(segment.read_bytes().replace(b"Refunded 38", b"Refunded 83"))
    page.get_by_role("button", name="Audit now").click()
    expect(page.locator("#audit")).to_contain_text(re.compile("failed.*node @0"))
    assert "Refunded 83" not in page.request.get(f"{viewer}run?name=main&step=0").text()


def test_long_values_come_on_demand_and_erased_ones_are_marked(home, page, viewer):
    chat = [{"role": "user", "content": f"turn {n}."} for n in range(20)]
    home.append(
        {"kind": "llm_call", "input": json.dumps(chat), "output": "long " * 1000 + "end", "meta": "gone"}
    )
    home.run("erase", "@0", "--fields", "meta", "--reason", "asked", "--yes")
    page.goto(f"{viewer}step?node=@0")
    expect(page.locator("[data-field=meta]")).to_contain_text("erased by the record")
    expect(page.locator("[data-field=output]")).not_to_contain_text("end")
    page.get_by_role("link", name="Show all 5,003 characters").click()
    page.get_by_role("link", name="Show 14 earlier messages").click()
    expect(page.locator("[data-field=output]")).to_contain_text("long end")
    expect(page.locator(".message .text")).to_have_text([message["content"] for message in chat])


def test_a_long_run_is_paged_and_a_search_goes_on_by_itself(home, page, viewer):
    long = [{"run": "long", "kind": "step", "agent": f"agent {n % 12}"} for n in range(10_000)]
    long[7_777] |= {"status": "error", "output": "needle"}
    home.append(*long, *({"run": f"short {n // 40}", "kind": "step"} for n in range(110_000)))
    page.goto(f"{viewer}run?name=long")
    page.get_by_role("link", name="1 failure").click()
    expect(page.locator("#n7777.selected.failed")).to_be_in_viewport()
    assert page.locator(".graph li").count() == 250
    for search, found in [("text=needle", "long @7777"), ("status=error", "long @7777"), ("run=LON", "long")]:
        page.goto(f"{viewer}runs?{search}")
        expect(page.locator("#found a")).to_have_text([found])
    page.goto(f"{viewer}runs?text=absent")
    expect(page.get_by_text("Nothing matches.")).to_be_visible()


@pytest.mark.parametrize(
    "view", ["", "runs", "stats", "run?name=h&step=1", "step?node=@0", "compare?a=@0&b=@1", "pages"]
)
def test_a_narrow_screen_does_not_scroll_sideways(home, page, viewer, view):
    record_everything(home, "h", "unbroken" * 40)
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.goto(viewer + view).ok
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_a_report_gives_the_verdict_first_and_a_failed_one_shows_nothing(home, page):
    home.append(
        {"kind": "message", "input": "hidden", "output": "Refunded 38", "meta": "gone"}, {"kind": "last"}
    )
    home.run("erase", "@0", "--fields", "meta", "--reason", "asked", "--yes")
    home.run("bundle", "main", "--reveal", "output", "-o", "the run")
    check, report = ["verify", "the run", "--key", home.key], home.folder / "report.html"
    home.run(*check, "--html", report)
    page.goto(report.as_uri())
    expect(page.locator("main > :first-child h1")).to_have_text("Verified")
    expect(page.locator("#step0 .payload")).to_contain_text(["withheld", "Refunded 38", "erased"])
    assert shlex.split(page.locator(".command").inner_text()) == ["stepseal", *check]
    assert page.locator(".graph li").count() == 2 and "hidden" not in page.locator("main").inner_text()

    home.run(*check, "--html", "the run", status=2)
    bundle = home.folder / "the run"
    bundle.write_bytes(bundle.read_bytes().replace(b"Refunded 38", b"Refunded 83"))
    home.run(*check, "--html", report, status=1)
    page.reload()
    expect(page.locator("h1")).to_have_text("Check failed")
    assert not re.search("Verified|Refunded", page.content())


def test_an_erasure_record_lists_the_steps_that_it_erased(home, page, viewer):
    home.append(*({"kind": "x", "key": str(n + 1), "output": f"text {n % 2}"} for n in range(120)))
    home.run("erase", "@2", "--reason", "request", "--yes")
    home.run("erase", "--containing", "text 1", "--reason", "request", "--yes")
    page.goto(f"{viewer}step?node=@120")
    expect(page.locator("[data-relation=Erased] > a")).to_have_text(["@2"])
    expect(page.locator("[data-relation=Within]")).to_have_count(0)
    page.goto(f"{viewer}step?node=@121")
    expect(page.locator("dl.facts")).to_contain_text("60 steps in all: @1 @3")
    expect(page.locator("dl.facts")).to_contain_text("@117 @119")
