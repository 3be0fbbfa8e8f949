"""Arguments that cannot be stored are matched by their content, or not at all."""

import dataclasses
import functools
import io
import ipaddress
import pathlib
import re
import sqlite3
import tempfile

import pytest

import stepseal


class Plain:
    def __init__(self, content):
        self.content = content

    def read(self):
        return self.content


@dataclasses.dataclass
class Upload:
    file: object


def opened(text):
    pathlib.Path("upload").write_text(text)
    return pathlib.Path("upload").open("rb")


def spooled(text):
    file = tempfile.SpooledTemporaryFile()  # noqa: SIM115
    file.write(text.encode())
    return file


MAKERS = {
    "BytesIO": lambda text: io.BytesIO(text.encode()),
    "StringIO": io.StringIO,
    "file": opened,
    "spooled file": spooled,
    "in a dataclass": lambda text: Upload(io.StringIO(text)),
    "in an object": lambda text: Plain(io.StringIO(text)),
    "nested object": lambda text: Plain(Plain(text)),
    "private data": lambda text: ipaddress.ip_address(len(text)),
    "view": lambda text: {text: 1}.keys(),
    "pattern": re.compile,
    "partial": lambda text: functools.partial(print, text),
    "bound method": lambda text: Plain(text).read,
    "closure": lambda text: lambda: text,
}


@pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("make", MAKERS.values(), ids=MAKERS)
def test_an_argument_is_matched_by_its_content(log, make):
    answers = ["for two", "for a"]
    read = log.step(lambda given: answers.pop())
    read(make("a")), read(make("two"))
    with log.replay("main"):
        assert [read(make("two")), read(make("a"))] == ["for two", "for a"]
    with pytest.raises(stepseal.ReplayMiss), log.replay("main"):
        read(make("never recorded"))


def test_looking_at_a_file_does_not_move_it(log):
    with opened("first\nsecond\n") as file:
        file.readline()
        assert log.step(lambda file: file.read())(file) == b"second\n"


@pytest.mark.parametrize("make", [iter, lambda items: Plain(iter(items)), lambda items: [map(str, items)]])
def test_an_argument_whose_content_is_hidden_raises_unless_it_is_ignored(log, make):
    def total(items, label):
        return "recorded"

    log.step(total)(make([1]), "a")
    with pytest.raises(stepseal.ReplayError, match="cannot be compared.*ignore"), log.replay("main"):
        log.step(total)(make([2]), "a")
    with log.replay("main"):
        assert log.step(total, ignore="items")(make([2]), "a") == "recorded"


def test_a_connection_is_a_means_and_matches_by_its_type(log):
    query = log.step(lambda connection, sql: connection.execute(sql).fetchone())
    first, second = sqlite3.connect(":memory:"), sqlite3.connect(":memory:")
    recorded = query(first, "select random()")
    with log.replay("main"):
        assert query(second, "select random()") == recorded
    first.close(), second.close()


def test_a_recording_still_matches_after_its_function_gains_an_optional_parameter(log):
    log.step(lambda city, days=1: "recorded", name="search")("Oslo")
    search = log.step(lambda city, days=1, direct=False: "live", name="search")
    with log.replay("main"):
        assert search("Oslo") == "recorded"
    with pytest.raises(stepseal.ReplayMiss, match="direct"), log.replay("main"):
        search("Oslo", direct=True)
