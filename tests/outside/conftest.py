"""The binary as outside tools see it. STEPSEAL is its path."""

import contextlib
import json
import os
import shutil
import subprocess
import sys
import urllib.request
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

sys.path.append(str(Path(__file__).parents[2] / "python/tests"))
from mock_models import MockModels

BINARY = Path(os.environ["STEPSEAL"]).resolve()
PROGRAMS = Path(__file__).parent / "programs"
API_KEY = "sk-dummy-0123456789abcdef"


class Home:
    """A folder with a log in it."""

    def __init__(self, folder):
        self.folder, self.env = folder, {"HOME": str(folder)}
        self.key = self.run("init").strip()

    def run(self, *arguments, given=None, status=0):
        ran = subprocess.run(
            [BINARY, *arguments], cwd=self.folder, env=self.env, input=given, text=True, capture_output=True
        )
        assert ran.returncode == status, ran.stderr
        return ran.stdout

    def start(self, *words, **variables):
        """Starts any program in the log's folder."""
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(words, cwd=self.folder, env=self.env | variables, text=True, **pipes)

    def finish(self, *words, given=None, **variables):
        """Runs any program, and returns its exit status, its output and its errors."""
        with self.start(*words, **variables) as process:
            printed = process.communicate(given, timeout=120)
        return process.returncode, *printed

    def nodes(self, *arguments):
        return [json.loads(line) for line in self.run("log", "--json", *arguments).splitlines()]

    def append(self, *steps):
        self.run("append", given=json.dumps(steps))

    @contextlib.contextmanager
    def listening(self, *command):
        """Gives the address that a server prints."""
        words = [BINARY, *command, "--listen", "0"]
        with subprocess.Popen(
            words, cwd=self.folder, env=self.env, stdout=subprocess.PIPE, text=True
        ) as process:
            try:
                yield process.stdout.readline().strip()
            finally:
                process.terminate()
        assert process.returncode == 0

    def ask(self, path, body=None):
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(self.url + path, data, {"Authorization": f"Bearer {self.token}"})
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
            return json.load(response)


@pytest.fixture
def home(tmp_path):
    return Home(tmp_path)


@pytest.fixture
def models(home):
    """A mock of the models' APIs for the home's programs. Any other host is behind a dead proxy."""
    mock = MockModels()
    home.env |= {
        "PATH": f"{BINARY.parent}:{os.environ['PATH']}",
        "OPENAI_BASE_URL": mock.url + "/v1",
        "ANTHROPIC_BASE_URL": mock.url,
        "OPENAI_API_KEY": API_KEY,
        "ANTHROPIC_API_KEY": API_KEY,
        "HTTPS_PROXY": "http://127.0.0.1:0",
        "PYTHONDONTWRITEBYTECODE": "1",
    }
    yield mock
    mock.shutdown()
    mock.server_close()


@pytest.fixture
def served(home):
    home.token = home.run("token", "create", "--role", "admin").strip()
    with home.listening("serve") as home.url:
        yield home


@pytest.fixture(scope="session")
def browser():
    quiet = [
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
        "--disable-quic",
    ]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet)


@pytest.fixture
def page(browser):
    """It fails the test if a script throws, a dialog opens, or the content security policy has to step in."""
    with browser.new_context() as context:
        page, faults = context.new_page(), []
        page.set_default_timeout(20_000)
        page.on("pageerror", faults.append)
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.on("console", lambda message: "Security Policy" in message.text and faults.append(message.text))
        yield page
        assert faults == []


@pytest.fixture
def viewer(home, page):
    """Logs the page in, and gives the address that all views start with."""
    with home.listening("ui") as link:
        page.goto(link)
        yield page.url


@pytest.fixture
def corpus(home):
    shared = Path(__file__).parents[3] / "shared/corpus"
    if not shared.is_dir():
        pytest.skip("there is no ../shared")
    home.run("import", shared / "openai-chat", shared / "otlp", shared / "claude-code")
