import os
import subprocess
import sys

import pytest
from mock_models import MockModels

import stepseal


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in list(os.environ):
        if name.startswith(
            ("STEPSEAL_", "OTEL_", "LANGSMITH_", "LANGCHAIN_", "OPENAI_", "ANTHROPIC_", "LOGFIRE_")
        ):
            monkeypatch.delenv(name)
    monkeypatch.setenv("STEPSEAL_KEY_DIR", str(tmp_path / "keys"))


@pytest.fixture
def log(tmp_path):
    with stepseal.open(tmp_path / ".stepseal") as log:
        yield log


@pytest.fixture
def python():
    def run(*arguments, given=None):
        ran = subprocess.run([sys.executable, *arguments], input=given, capture_output=True, text=True)
        assert ran.returncode == 0, ran.stderr
        return ran.stdout.strip()

    return run


@pytest.fixture
def command(python):
    return lambda *words: python("-m", "stepseal", *words)


@pytest.fixture
def url(log):
    serve = [sys.executable, "-m", "stepseal", "serve", "--listen", "0"]
    with subprocess.Popen(serve, stdout=subprocess.PIPE, text=True) as server:
        yield server.stdout.readline().strip()
        server.terminate()
    assert server.returncode == 0


@pytest.fixture
def causes(log):
    """For each step, by name, the names of its parents."""

    def of(run=None):
        names = {node.id: node.name or node.kind for node in log.nodes()}
        return {names[node.id]: {names[parent] for parent in node.parents} for node in log.nodes(run)}

    return of


@pytest.fixture
def models(monkeypatch):
    """A mock of the model APIs, at which every SDK is pointed."""
    with MockModels() as server:
        monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/v1")
        monkeypatch.setenv("ANTHROPIC_BASE_URL", server.url)
        monkeypatch.setenv("OPENAI_API_KEY", "hunter2")
        monkeypatch.setenv("ANTHROPIC_API_KEY", "hunter2")
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        yield server
        server.shutdown()
