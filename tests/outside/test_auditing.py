"""The auditing guide, `openssl ts`, `ssh-agent`, and other programs' witnesses and logs."""

import base64
import contextlib
import csv
import hashlib
import http.server
import json
import os
import re
import subprocess
import threading
import time
import urllib.request
from pathlib import Path

import pytest
from authority import EC_KEY, Authority
from conftest import BINARY
from cryptography.hazmat.primitives.asymmetric import ed25519, mldsa

PROJECT = Path(__file__).parents[2]


def shell(script, folder, **env):
    env = {"HOME": str(folder), "PATH": f"{BINARY.parent}:{os.environ['PATH']}", **env}
    ran = subprocess.run(
        ["bash", "-e", "-o", "pipefail", "-c", script], cwd=folder, env=env, text=True, capture_output=True
    )
    assert ran.returncode == 0, ran.stderr
    return ran.stdout


def test_the_guide_does_what_it_says(tmp_path):
    guide = (PROJECT / "docs/guides/auditing.md").read_text()
    for folder in ("examples", "spec"):
        (tmp_path / folder).symlink_to(PROJECT / folder)
    with Authority(tmp_path / "authority").listening() as url:
        shown = shell("".join(re.findall(r"```sh\n(.*?)```", guide, re.S)), tmp_path, AUTHORITY_URL=url)
    for text in re.findall(r"```text\n(.*?)```", guide, re.S):
        assert text in shown
    with open(tmp_path / "sample.csv", encoding="utf-8-sig") as table:
        rows = list(csv.DictReader(table))
    assert {row["id"] for row in rows} == set(re.findall(r"  - (\w{64})\n", shown))
    assert [row["writer_name"] for row in rows] == ["desk", "desk"]


@pytest.mark.parametrize("key", [EC_KEY, "ec -pkeyopt ec_paramgen_curve:P-384", "rsa:2048"])
def test_openssl_dates_the_log_and_accepts_what_it_keeps(home, key):
    authority = Authority(home.folder / "authority", key)
    with authority.listening() as url:
        home.run("config", "timestamp", url)
        home.append({"kind": "refund"})
        home.append({"kind": "refund"})
        (home.folder / "proof").write_text(home.run("prove", "@1"))
    check = ["verify", "proof", "--key", home.key, "--json", "--tsa-root"]
    assert json.loads(home.run(*check, authority.root))["times"]["outside_by"] == "CN=Test Authority"
    assert "root" in home.run(*check, Authority(home.folder / "other").root, status=1)
    assert json.loads(home.run("verify", "--tsa-root", authority.root, "--json"))["timestamped_nodes"] == 2
    home.run("export", "--timestamps", "stamps")
    shell(
        "openssl ts -verify -data stamps/2.checkpoint -in stamps/2.tsr -CAfile authority/root.pem",
        home.folder,
    )


def test_a_server_that_stops_has_its_last_steps_dated(home):
    authority = Authority(home.folder / "authority")
    with authority.listening() as url:
        home.run("config", "timestamp", url)
        home.token = home.run("token", "create", "--role", "append").strip()
        with home.listening("serve") as home.url:
            home.ask("/v1/append", {"kind": "refund"})
    audit = json.loads(home.run("verify", "--tsa-root", authority.root, "--json"))
    assert audit["timestamped_nodes"] == audit["nodes"] >= 2


@pytest.mark.parametrize("fault", ["other data", "code signer"])
def test_an_authority_that_answers_wrongly_is_not_set(home, fault):
    authority = Authority(home.folder / "authority")
    honest = authority.reply
    other = authority.stamp(b"other data")
    authority.reply = lambda request: (
        other if fault == "other data" else authority.reply_as_code_signer(honest(request))
    )
    with authority.listening() as url:
        home.run("config", "timestamp", url, status=3)
    assert home.run("config", "timestamp") == "off\n"


def test_the_key_stays_in_ssh_agent(tmp_path):
    script = """
        for key in first second; do
            ssh-keygen -q -t ed25519 -N '' -C $key -f $key; ssh-add -q $key; rm $key
        done
        if stepseal init --ssh-agent; then exit 1; fi
        stepseal init --ssh-agent=first > first.vkey
        echo '{"kind": "a"}' | stepseal append; stepseal checkpoint > old
        stepseal key rotate --ssh-agent > second.vkey
        echo '{"kind": "b"}' | stepseal append
        stepseal verify --key first.vkey --key second.vkey --since old
        if stepseal --log other init --ssh-agent=second.pub; then exit 1; fi
    """
    (tmp_path / "script").write_text(script)
    assert "3 nodes, all signed" in shell("ssh-agent bash -e script", tmp_path)
    public = base64.b64decode((tmp_path / "second.pub").read_text().split()[1])[-32:]
    assert base64.b64decode((tmp_path / "second.vkey").read_text().split("+", 2)[2]) == b"\x01" + public
    assert not any(b"PRIVATE" in file.read_bytes() for file in tmp_path.rglob("*.key"))
    without = shell(
        """echo '{"kind": "c"}' | stepseal append 2>&1 || stepseal log --json | wc -l""", tmp_path
    )
    assert "agent" in without and without.endswith("\n3\n")


class Signer:
    """A signed-note key of some type."""

    def __init__(self, name, kind, secret):
        typed = bytes([kind]) + secret.public_key().public_bytes_raw()
        self.name, self.secret = name, secret
        self.id = hashlib.sha256(f"{name}\n".encode() + typed).digest()[:4]
        self.key = f"{name}+{self.id.hex()}+{base64.b64encode(typed).decode()}"

    def line(self, message, before=b""):
        return f"— {self.name} {base64.b64encode(self.id + before + self.secret.sign(message)).decode()}\n"


@contextlib.contextmanager
def answering(answer):
    """Answers each request on loopback with what `answer` makes of its path and body, and gives the URL."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            answered = answer(self.path, self.rfile.read(int(self.headers.get("Content-Length", 0))).decode())
            self.send_response(200)
            self.end_headers()
            self.wfile.write(answered)

        do_GET = do_POST

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def test_an_ml_dsa_witness_of_another_make_counts(home):
    witness = Signer("quantum.example", 6, mldsa.MLDSA44PrivateKey.generate())

    def cosign(_, request):
        origin, size, root = request.split("\n\n")[1].split("\n")
        now = int(time.time()).to_bytes(8)
        name, log = (bytes([len(text)]) + text.encode() for text in (witness.name, origin))
        tree = bytes(8) + int(size).to_bytes(8) + base64.b64decode(root)
        return witness.line(b"subtree/v1\n\0" + name + now + log + tree, now).encode()

    home.append({"kind": "refund"})
    with answering(cosign) as url:
        home.run("witness", "add", url, witness.key)
        proof = home.run("prove", "@0")
    (home.folder / "policy").write_text(f"log {home.key}\nwitness w {witness.key}\nquorum w\n")
    assert "quantum.example had seen it" in home.run("verify", "-", "--policy", "policy", given=proof)
    at = proof.index("— quantum.example") + 99
    changed = proof[:at] + ("A" if proof[at] != "A" else "B") + proof[at + 1 :]
    home.run("verify", "-", "--policy", "policy", given=changed, status=1)


def test_a_log_whose_key_is_not_named_after_its_origin_is_monitored_and_witnessed(home):
    signer = Signer("sum.example", 1, ed25519.Ed25519PrivateKey.generate())

    def checkpoint(leaf):
        body = f"a database tree\n1\n{base64.b64encode(hashlib.sha256(leaf).digest()).decode()}\n"
        return f"{body}\n{signer.line(body.encode())}"

    def serving(leaf):
        tile = hashlib.sha256(leaf).digest()
        return answering(lambda path, _: checkpoint(leaf).encode() if path == "/checkpoint" else tile)

    watch = ["--key", signer.key, "--state", "seen"]
    with serving(b"one") as url:
        assert "first seen" in home.run("monitor", url, *watch)
    with serving(b"other") as url:
        fork = home.run("monitor", url, *watch, status=1)
    assert home.run("verify", "-", "--key", signer.key, given=fork, status=1).startswith("FORKED")

    with home.listening("witness", "serve", "--key", signer.key, "--name", "w.example") as address:
        request = f"old 0\n\n{checkpoint(b'one')}".encode()
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(f"{address.split()[0]}/add-checkpoint", request) as response:
            assert response.read().decode().startswith("— w.example ")
