"""The proxy of `record` and `replay`, byte by byte. The test plays both the program and the upstream."""

import contextlib
import gzip
import http.client
import json
import re
import signal
import socket
import sys
import time
from urllib.parse import urlsplit

import pytest
from conftest import API_KEY, BINARY

STREAM = b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\nconnection: close\r\n\r\n"


class Line:
    """A running `record` or `replay`, whose program does nothing but lend its base URL."""

    def __init__(self, home, upstream, *words):
        self.upstream = upstream
        base = f"http://127.0.0.1:{upstream.getsockname()[1]}/base/v1"
        program = ["sh", "-c", 'echo "$OPENAI_BASE_URL"; cat']
        self.process = home.start(BINARY, *words, "--", *program, OPENAI_BASE_URL=base)
        self.url = urlsplit(self.process.stdout.readline().strip())

    def send(self, body, path="/chat/completions", headers=None):
        client = http.client.HTTPConnection(self.url.netloc, timeout=60)
        body = body if isinstance(body, bytes) else json.dumps(body)
        client.request(
            "POST", self.url.path + path, body, {"authorization": f"Bearer {API_KEY}"} | (headers or {})
        )
        return client

    def accept(self):
        """Returns the upstream's next connection, and its request's first line, headers and body."""
        connection = self.upstream.accept()[0]
        with connection.makefile("rb") as request:
            line, headers = request.readline(), http.client.parse_headers(request)
            return connection, line, headers, request.read(int(headers["content-length"]))

    def ask(self, body, answer=None, head=b"content-type: application/json", **options):
        client = self.send(body, **options)
        if answer is not None:
            answer = answer if isinstance(answer, bytes) else json.dumps(answer).encode()
            with self.accept()[0] as connection:
                connection.sendall(b"HTTP/1.1 200 OK\r\n%s\r\nconnection: close\r\n\r\n%s" % (head, answer))
        with contextlib.closing(client):
            response = client.getresponse()
            return response.status, response.read()

    def end(self):
        errors = self.process.communicate(timeout=60)[1]
        return self.process.returncode, errors


@pytest.fixture
def line(home, models):
    with socket.create_server(("127.0.0.1", 0)) as upstream:
        upstream.settimeout(60)
        yield lambda *words: Line(home, upstream, *words)


def asking(text, **more):
    return {"model": "m", "messages": [{"role": "user", "content": text}], **more}


def saying(text):
    return {"choices": [{"message": {"role": "assistant", "content": text}}]}


def event(text):
    return b"data: %s\n\n" % json.dumps({"choices": [{"index": 0, "delta": {"content": text}}]}).encode()


def test_a_stream_is_passed_on_as_it_comes_and_each_end_of_it_is_durable_first(home, line):
    proxy = line("record", "--run", "r")
    body = b'{"model":  "m", "messages": []}'
    client = proxy.send(body, "/chat/completions?a=%20b", {"x-own": "1"})
    upstream, first, headers, forwarded = proxy.accept()
    assert (first, forwarded) == (b"POST /base/v1/chat/completions?a=%20b HTTP/1.1\r\n", body)
    assert (headers["x-own"], headers["authorization"]) == ("1", f"Bearer {API_KEY}")
    assert home.nodes("r")[-1]["input"] == json.loads(body)

    upstream.sendall(
        STREAM.replace(b"OK", b"OK\r\nx-twice: 1\r\nx-twice: 2") + b": waiting\n\n" + event("Hel")
    )
    response = client.getresponse()
    expected = b": waiting\n\n" + event("Hel")
    assert response.headers.get_all("x-twice") == ["1", "2"] and response.read(len(expected)) == expected
    upstream.sendall(event("lo") + b"data: [DONE]\n\n")
    assert response.read(len(event("lo")) + 14).endswith(b"[DONE]\n\n")
    proxy.process.kill()
    proxy.end()
    assert home.nodes("r")[-1]["output"]["choices"][0]["message"]["content"] == "Hello"


def test_only_the_child_is_served_and_only_the_upstream_is_reached(home, line):
    proxy = line("record", "--run", "r")
    assert proxy.ask({}, path="/../../../elsewhere")[0] == proxy.ask({}, path="/%2e%2e/x")[0] == 400
    assert proxy.ask({}, path="@127.0.0.1:0/x")[0] == 404
    proxy.url = proxy.url._replace(path="/" + "0" * 32 + "/openai/v1")
    assert proxy.ask({})[0] == 404
    assert "Recorded 0 calls" in proxy.end()[1]


def test_no_credential_is_stored_even_if_an_answer_repeats_it(home, line):
    proxy = line("record", "--run", "r")
    secrets = ["in-the-query-1", "in-a-header-22", "for-an-mcp-server-333", "in-a-cookie-4444"]
    tools = [{"type": "mcp", "headers": {"Authorization": f"Bearer {secrets[2]}"}}]
    echo = saying(f"You sent {API_KEY} and {secrets[:3]}")
    head = f"content-type: application/json\r\nset-cookie: a={secrets[3]}".encode()
    options = {"path": f"/responses?api-key={secrets[0]}", "headers": {"x-goog-api-key": secrets[1]}}
    assert json.loads(proxy.ask(asking("Hi", tools=tools), echo, head, **options)[1]) == echo
    proxy.ask(b"{}", {}, path="/files?key=short&limit=2")
    proxy.end()
    stored = home.run("export")
    assert not [secret for secret in [API_KEY, *secrets, "short", proxy.url.path[1:33]] if secret in stored]
    assert "limit=2" in stored


def test_other_requests_and_compressed_bodies_are_replayed(home, line):
    def exchange(proxy, boundary, *answers):
        form = b"--%s\r\n\r\n\xff\x00\r\n--%s--" % (boundary, boundary)
        as_form = {"content-type": f"multipart/form-data; boundary={boundary.decode()}"}
        upload = proxy.ask(form, *answers[:1], path="/files", headers=as_form)
        packed = gzip.compress(json.dumps(asking("Hi")).encode())
        call = proxy.ask(packed, *answers[1:], headers={"content-encoding": "gzip"})
        assert proxy.end()[0] == 0
        return upload, call

    packed = gzip.compress(json.dumps(saying("Yes")).encode())
    assert exchange(line("record", "--run", "r"), b"one", b"\xfe", packed, b"content-encoding: gzip") == (
        (200, b"\xfe"),
        (200, packed),
    )
    upload, call = exchange(line("replay", "r"), b"two")
    assert (upload, json.loads(call[1])) == ((200, b"\xfe"), saying("Yes"))


def test_a_miss_shows_a_diff_and_can_be_ignored_or_forked_from(home, line):
    proxy = line("record", "--run", "r")
    proxy.ask(asking("One", metadata={"at": 1}), saying("1"))
    proxy.ask(asking("Two"), saying("2"))
    proxy.end()

    proxy = line("replay", "r")
    status, answer = proxy.ask(asking("One", metadata={"at": 2}))
    assert status == 400 and "input.metadata.at: 1 → 2" in json.loads(answer)["error"]["message"]
    assert b"input.model" in proxy.ask(asking("Two") | {"model": "other"})[1]
    assert proxy.end()[0] == 1

    proxy = line("replay", "r", "--ignore", "input.metadata.at", "--ignore", "messages[*].id", "--fork", "f")
    assert json.loads(proxy.ask(asking("One", metadata={"at": 2}))[1]) == saying("1")
    follow_up = {"model": "m", "messages": [*asking("One")["messages"], saying("1")["choices"][0]["message"]]}
    follow_up["messages"].append({"role": "user", "content": "More"})
    proxy.ask(follow_up, saying("live"))
    assert proxy.end()[0] == 0
    assert [
        message["content"] for message in json.loads(home.run("export", "--run", "f", "--format", "messages"))
    ] == ["One", "1", "More", "live"]
    assert [node["output"] for node in home.nodes("f", "--kind", "message")][-1:] == ["More"]

    proxy = line("replay", "f")
    assert [json.loads(proxy.ask(body)[1]) for body in (asking("One", metadata={"at": 1}), follow_up)] == [
        saying("1"),
        saying("live"),
    ]
    assert proxy.end()[0] == 0


def test_a_masked_call_is_replayed_and_an_erased_one_is_not(home, line):
    home.run("config", "mask", "emails")
    proxy = line("record", "--run", "r")
    proxy.ask(
        asking("I am kim@example.com"),
        event("To kim@ex") + event("ample.com"),
        b"content-type: text/event-stream",
    )
    proxy.end()
    assert "kim@" not in home.run("export")
    proxy = line("replay", "r")
    answer = proxy.ask(asking("I am kim@example.com"))[1]
    assert b"".join(re.findall(rb'"content":"(.*?)"', answer)) == b"To [masked:emails]"
    assert proxy.end()[0] == 0
    [call] = home.nodes("r", "--kind", "llm_call")
    home.run("erase", call["id"], "--fields", "output", "--reason", "asked", "--yes")
    proxy = line("replay", "r")
    assert b"erased" in proxy.ask(asking("I am kim@example.com"))[1] and proxy.end()[0] == 1


def test_a_client_that_gives_up_and_an_upstream_that_is_down_are_recorded(home, line):
    proxy = line("record", "--run", "r")
    client = proxy.send(asking("Slow"))
    with proxy.accept()[0] as upstream:
        client.close()
        assert upstream.recv(1) == b""
    client = proxy.send(asking("Lost"))
    proxy.accept()[0].close()
    assert client.getresponse().status == 502
    proxy.end()
    errors = [call["meta"]["error"] for call in home.nodes("r", "--kind", "llm_call")]
    assert "stopped waiting" in errors[0] and "OPENAI_BASE_URL" in errors[1]


def test_the_exit_status_and_signals_are_passed_on(home, models):
    assert home.finish(BINARY, "record", "--", "sh", "-c", "cat; exit 42", given="in")[:2] == (42, "in")
    assert home.finish(BINARY, "record", "--run", "typo", "--", "no-such-program")[0] == 2
    assert "typo" not in home.run("runs")
    waiting = (
        "import signal, time\n"
        "signal.signal(signal.SIGUSR1, lambda *_: print('got it', flush=True))\n"
        "print(flush=True)\n"
        "time.sleep(60)"
    )
    with home.start(BINARY, "record", "--run", "r", "--", sys.executable, "-c", waiting) as process:
        process.stdout.readline()
        time.sleep(0.05)
        process.send_signal(signal.SIGUSR1)
        assert process.stdout.readline() == "got it\n"
        process.terminate()
    assert process.returncode == -signal.SIGTERM
    assert home.nodes("r")[-1]["meta"] == {"signal": signal.SIGTERM}
    assert json.loads(home.run("verify", "--json"))["unsealed"] == 0


def test_a_program_is_recorded_into_a_server(served, line):
    far = ["--log", served.url, "--token", served.token]
    proxy = line(*far, "record", "--run", "r")
    proxy.ask(asking("Hi"), saying("Yes"))
    assert proxy.end()[0] == 0
    proxy = line(*far, "replay", "r")
    assert json.loads(proxy.ask(asking("Hi"))[1]) == saying("Yes") and proxy.end()[0] == 0
