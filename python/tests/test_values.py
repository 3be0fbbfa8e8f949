import collections
import dataclasses
import datetime as dt
import decimal
import enum
import fractions
import math
import pathlib
import sys
import threading
import time
import typing
import uuid
import zoneinfo

import numpy
import pydantic
import pytest

import stepseal


class Seat(enum.StrEnum):
    AISLE = "aisle"


@dataclasses.dataclass(frozen=True, slots=True)
class Flight:
    number: str
    seats: frozenset[Seat]


class Booking(pydantic.BaseModel):
    flight: Flight
    price: decimal.Decimal = pydantic.Field(alias="cost")
    note: str = "none"


class Point(typing.NamedTuple):
    x: float
    y: float


class Renamed(pydantic.BaseModel):
    a: int = pydantic.Field(alias="b")
    b: pydantic.HttpUrl = pydantic.Field(alias="c")


class Numbers(pydantic.RootModel[list[int]]):
    pass


FLIGHT = Flight("SK1", frozenset({Seat.AISLE}))
VALUES = [
    None,
    True,
    1.0,
    -0.0,
    math.inf,
    2**64,
    -(2**200),
    "é\0\U0001f600",
    "half \ud83d",
    b"\xff",
    bytearray(b"a"),
    (1, (2, [3])),
    {1, 2},
    {"z": 1, "a": None},
    {1: "one", (2, 3): "pair", None: b""},
    {"$py": "tuple", "items": [1]},
    {"$bytes": "AA=="},
    collections.OrderedDict(b=1, a=2),
    collections.Counter("aab"),
    collections.deque([1], 5),
    range(1, 9, 2),
    1 + 2j,
    decimal.Decimal("1.10"),
    fractions.Fraction(1, 3),
    uuid.UUID(int=7),
    pathlib.Path("a/b"),
    dt.date(2026, 1, 2),
    dt.time(9, 30),
    dt.timedelta(days=-1, microseconds=5),
    dt.datetime(2026, 1, 2, 3, 4, 5, 6),
    dt.datetime(2026, 10, 25, 2, 30, fold=1, tzinfo=zoneinfo.ZoneInfo("Europe/Oslo")),
    dt.datetime(2026, 10, 25, 2, 30, fold=1),
    time.gmtime(0),
    collections.defaultdict(list, a=[1]),
    Renamed(b=1, c="https://example.com"),
    Numbers([1]),
    Seat.AISLE,
    Point(1.0, 2.0),
    FLIGHT,
    Booking(flight=FLIGHT, cost="9.50"),
    numpy.float32(0.1),
    numpy.float64(0.1),
    numpy.datetime64("2026-01-02"),
    numpy.arange(6, dtype=numpy.uint8).reshape(2, 3).T,
    numpy.linspace(0, 1, 1000),
    numpy.array([(1, 2.0)], dtype=[("a", "i4"), ("b", "f8")]),
    numpy.array([{"a": 1}, None]),
]


@pytest.mark.parametrize("value", VALUES, ids=lambda value: type(value).__name__)
def test_a_value_comes_back_as_it_was(log, value):
    stored = stepseal.rebuild(log.node(log.append("observation", output=value)).output)
    assert (type(stored), repr(stored)) == (type(value), repr(value))
    assert numpy.array_equal(stored, value) if isinstance(value, numpy.ndarray) else stored == value


def test_an_integer_too_long_to_print_comes_back(log):
    assert log.node(log.append("observation", output=10**5000)).output == 10**5000


def test_what_cannot_be_stored_is_described(log):
    class Hostile:
        def __repr__(self):
            raise RuntimeError

    loop, deep = [], []
    loop.append(loop)
    for _ in range(1000):
        deep = [deep]
    values = {"lock": threading.Lock(), "hostile": Hostile(), "loop": loop, "deep": deep, "fine": 1}
    with pytest.warns(stepseal.UnstoredWarning, match="observation holds a _thread:lock"):
        stored = log.node(log.append("observation", output=values)).output
    assert stored["lock"] == stepseal.Unstored("a _thread:lock")
    assert stored["hostile"].what.endswith("Hostile")
    assert stored["loop"] == [stepseal.Unstored("a value that holds itself")]
    assert "nested too deeply" in repr(stored["deep"]) and stored["fine"] == 1


def test_a_result_over_the_limit_reaches_the_agent_and_is_described(log):
    huge = bytes(65 << 20)
    with pytest.warns(stepseal.UnstoredWarning, match="over 64 MiB") as caught:
        assert log.step(lambda: huge)() is huge
    assert caught[0].filename == __file__
    assert log.node("main").output == stepseal.Unstored("a value of over 64 MiB")


def test_credentials_are_not_recorded(log, command):
    class Client:
        api_key = "hunter2"

        def __repr__(self):
            return "Client(hunter2)"

        @log.step
        def ask(self, question, api_key, other, headers, max_tokens=5):
            return Settings("hunter2", "gpt"), Model(secret="hunter2")

    @dataclasses.dataclass
    class Settings:
        password: str
        model: str

    class Model(pydantic.BaseModel):
        secret: pydantic.SecretStr

    with pytest.warns(stepseal.UnstoredWarning, match="SecretStr"):
        Client().ask("why", "hunter2", Client(), {"Authorization": "Bearer hunter2", "Accept": "*"})
    step = log.node("main")
    assert step.output[1]["secret"].digest is None
    secrets = {"api_keys": ["hunter2"], "auth": ("me", "hunter2"), "env": {"GITHUB_TOKEN": "hunter2hunter2"}}
    secrets |= {
        "pairs": [("X-Api-Key", "hunter2")],
        "url": "https://me:hunter2@example.com/?a=1&key=hunter2hunter2",
    }
    plain = {
        "token": "Hel",
        "page_token": "c2Vjb25kIHBhZ2U1",
        "words": ["secret", "garden"],
        "key": "user-12345678",
    }
    assert log.node(log.append("request", input=secrets | plain)).input.items() >= plain.items()
    assert "hunter2" not in command("export")
    assert (step.input["question"], step.input["max_tokens"], step.output[0]["model"]) == ("why", 5, "gpt")
    assert step.input["headers"] == {"Authorization": stepseal.Unstored("a credential"), "Accept": "*"}


@pytest.mark.parametrize(
    "stored",
    [
        '{"$py": "dataclass this:Zen"}',
        '{"$py": "dataclass subprocess:Popen", "args": "touch ran"}',
        '{"$py": "enum os:system", "value": "touch ran"}',
        '{"$py": "subclass os:system", "value": "touch ran"}',
    ],
)
def test_stored_data_imports_and_runs_nothing(log, python, stored):
    python(
        "-m", "stepseal", "append", given=f'{{"kind": "k", "name": "f", "input": {{}}, "output": {stored}}}'
    )
    assert "$py" in log.node("main").output
    with log.replay("main"), pytest.raises(stepseal.ReplayError, match="cannot be rebuilt"):
        log.step(lambda: None, name="f")()
    assert "this" not in sys.modules and not pathlib.Path("ran").exists()


def test_reading_builds_no_instance_and_what_was_read_is_stored_as_the_same_value(log):
    read = log.node(log.append("observation", output=[FLIGHT])).output
    assert type(read[0]) is stepseal.Tagged and read[0]["number"] == "SK1"
    log.append("observation", output=read)
    assert not log.diff(0, 1) and stepseal.rebuild(read) == [FLIGHT]


RANGE = {"$py": "range", "value": [0, 10**12, 1]}
BOMBS = [
    *(
        {"$py": sort, "items": RANGE, "maxlen": None}
        for sort in ["tuple", "set", "frozenset", "dict", "deque"]
    ),
    *(
        {"$py": sort, "value": RANGE}
        for sort in ["timedelta", "range", "struct_time", "bytearray", "fraction"]
    ),
    {"$py": "dict", "items": [RANGE]},
    {"$py": "bytearray", "value": 10**12},
    {"$py": "fraction", "value": "1e9999999999"},
    {"$py": "set", "items": [number * (2**61 - 1) for number in range(1000)]},
    {"$py": "ndarray", "dtype": "|O", "shape": [1], "value": RANGE},
    {"$py": "ndarray", "dtype": "<U500000000", "shape": [9], "value": [""] * 9},
    {"$py": "ndarray", "dtype": "<i8", "shape": RANGE, "value": [1]},
    {"$py": "ndarray", "dtype": [["a", "<i8", RANGE]], "shape": [1], "value": [1]},
    {
        "$py": "ndarray",
        "dtype": "<i8",
        "shape": [1],
        "value": [{"$py": "deque", "items": [RANGE], "maxlen": None}],
    },
    {"$py": "exception builtins:KeyError", "message": "", "args": RANGE},
    {"$py": "model test_values:Booking", "$unset": RANGE},
    {"$py": "subclass builtins:tuple", "value": RANGE},
]


@pytest.mark.parametrize("stored", BOMBS, ids=lambda stored: stored["$py"])
def test_a_value_that_is_far_larger_than_its_stored_form_is_not_built(log, stored):
    def as_tagged(value):
        if isinstance(value, dict):
            return stepseal.Tagged({key: as_tagged(item) for key, item in value.items()})
        return list(map(as_tagged, value)) if isinstance(value, list) else value

    read = log.node(log.append("observation", output=as_tagged(stored))).output
    assert type(read) is type(stepseal.rebuild(read)) is stepseal.Tagged


def test_an_integer_too_long_to_parse_is_read_as_a_decimal(log, python):
    python("-m", "stepseal", "append", given='{"kind": "k", "output": 1' + "0" * 5000 + "}")
    assert log.node("main").output == decimal.Decimal("1e5000")
