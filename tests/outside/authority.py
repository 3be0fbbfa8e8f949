"""An RFC 3161 timestamp authority made of the `openssl` command.

As a script, `authority.py FILE FOLDER` writes a root, a good timestamp of FILE, and three bad ones.
"""

import contextlib
import http.server
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path

EC_KEY = "ec -pkeyopt ec_paramgen_curve:P-256"
TST_INFO = "1.2.840.113549.1.9.16.1.4"
CONFIG = """
[tsa]
default_tsa = own
[own]
serial = serial
signer_cert = signer.pem
signer_key = signer.key
certs = middle.pem
signer_digest = sha256
default_policy = 1.2.3.4
digests = sha256
accuracy = secs:1
"""


class Authority:
    """A root, an intermediate certificate and a signer, whose files are in one folder."""

    def __init__(self, folder: Path, key: str = EC_KEY) -> None:
        self.folder = folder
        self.root = folder / "root.pem"
        self._key = key
        folder.mkdir()
        (folder / "config").write_text(CONFIG)
        self._certify("root", "Test Root", None, "basicConstraints=critical,CA:TRUE")
        self._certify("middle", "Test Intermediate", "root", "basicConstraints=critical,CA:TRUE")
        self._certify("signer", "Test Authority", "middle", "extendedKeyUsage=critical,timeStamping")
        self._certify("coder", "Test Authority", "middle", "extendedKeyUsage=critical,codeSigning")

    def reply(self, request: bytes) -> bytes:
        return self._openssl("ts -reply -config config -queryfile /dev/stdin", request)

    def stamp(self, data: bytes) -> bytes:
        return self.reply(self._openssl("ts -query -sha256 -cert", data))

    def reply_as_code_signer(self, reply: bytes) -> bytes:
        """Returns a reply signed anew with a certificate for code, which `openssl ts` refuses to do."""
        token = self._openssl("ts -reply -in /dev/stdin -token_out", reply)
        info = self._openssl("cms -verify -noverify -binary -inform DER", token)
        signer = "-signer coder.pem -inkey coder.key -certfile middle.pem -md sha256"
        sign = f"cms -sign -cades -nodetach -binary -outform DER -econtent_type {TST_INFO} {signer}"
        return self._openssl("ts -reply -token_in -in /dev/stdin", self._openssl(sign, info))

    @contextlib.contextmanager
    def listening(self) -> Iterator[str]:
        """Answers requests on loopback, and gives the URL."""
        authority = self

        class Handler(http.server.BaseHTTPRequestHandler):
            def do_POST(self) -> None:
                reply = authority.reply(self.rfile.read(int(self.headers["Content-Length"])))
                self.send_response(200)
                self.send_header("Content-Type", "application/timestamp-reply")
                self.end_headers()
                self.wfile.write(reply)

        with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
            threading.Thread(target=server.serve_forever, args=[0.05]).start()
            try:
                yield f"http://127.0.0.1:{server.server_port}/"
            finally:
                server.shutdown()

    def _certify(self, name: str, subject: str, issuer: str | None, extension: str) -> None:
        words = f"req -config /dev/null -x509 -days 36500 -noenc -newkey {self._key} -addext {extension}"
        words += f" -keyout {name}.key -out {name}.pem"
        if issuer:
            words += f" -CA {issuer}.pem -CAkey {issuer}.key"
        self._openssl(words, b"", "-subj", f"/CN={subject}")

    def _openssl(self, words: str, given: bytes, *more: str) -> bytes:
        command = ["openssl", *words.split(), *more]
        return subprocess.run(
            command, cwd=self.folder, input=given, stdout=subprocess.PIPE, check=True
        ).stdout


def write_timestamps(data: bytes, folder: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        ours, theirs = Authority(Path(scratch, "ours")), Authority(Path(scratch, "theirs"))
        (folder / "root.pem").write_bytes(ours.root.read_bytes())
        (folder / "good.tsr").write_bytes(ours.stamp(data))
        (folder / "other-data.tsr").write_bytes(ours.stamp(b"other data"))
        (folder / "other-root.tsr").write_bytes(theirs.stamp(data))
        (folder / "code-signer.tsr").write_bytes(ours.reply_as_code_signer(ours.stamp(data)))


if __name__ == "__main__":
    write_timestamps(Path(sys.argv[1]).read_bytes(), Path(sys.argv[2]))
