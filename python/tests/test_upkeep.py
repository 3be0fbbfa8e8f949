import logging
import multiprocessing
import pathlib
import subprocess
import sys
import time

import pytest

import stepseal


@pytest.fixture
def witness(command):
    pathlib.Path("log.vkey").write_text(command("init"))
    serve = [sys.executable, "-m", "stepseal", "witness", "serve", "--key", "log.vkey", "--listen", "0"]
    with subprocess.Popen([*serve, "--dir", "witness"], stdout=subprocess.PIPE, text=True) as server:
        command("witness", "add", *server.stdout.readline().split())
        yield server
        server.terminate()


def record_until(log, is_done):
    give_up = time.monotonic() + 120
    with log.run("busy"):
        while not is_done():
            assert time.monotonic() < give_up
            log.step(abs)(1)


def test_a_writer_that_never_pauses_is_sealed_and_cosigned_as_it_goes(witness):
    sizes = set()

    def is_cosigned_twice():
        for file in pathlib.Path(".stepseal/cosigned").glob("*"):
            if not file.suffix and file.name != "lock":
                sizes.add(int(file.read_text().splitlines()[1]))
        return len(sizes - {0}) >= 2

    with stepseal.open() as log:
        record_until(log, is_cosigned_twice)


def test_a_background_failure_is_logged_as_a_warning(witness, caplog):
    witness.terminate()
    witness.wait()
    with stepseal.open() as log:
        record_until(log, lambda: caplog.records)
    warning = caplog.records[0]
    assert (warning.name, warning.levelno) == ("stepseal", logging.WARNING)
    assert "no cosignature" in warning.getMessage()


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_parent_that_never_appends_seals_what_its_forked_children_did(command):
    with stepseal.open() as log:
        child = multiprocessing.get_context("fork").Process(target=log.append, args=["message"])
        child.start()
        child.join(60)
    assert command("checkpoint").splitlines()[1] == "1"
