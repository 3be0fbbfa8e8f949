"""Totals against sums from the source files, and tables as DuckDB and pandas read them."""

import csv
import datetime as dt
import json
import re
from pathlib import Path

import duckdb
import pandas as pd
import pytest
from conftest import BINARY

PROJECT = Path(__file__).parents[2]
SHARED = PROJECT.parent / "shared"
TOKENS = ["input_tokens", "cached_tokens", "output_tokens"]


def records(path):
    text = path.read_text()
    return [json.loads(line) for line in text.splitlines()] if path.suffix == ".jsonl" else [json.loads(text)]


def objects_with(key, value):
    if isinstance(value, dict) and key in value:
        yield value
    elif isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from objects_with(key, inner)


def claude_code(lines):
    """Each line of an answer repeats its counts so far."""
    answers = {
        line["message"]["id"]: line["message"]["usage"] for line in lines if line["type"] == "assistant"
    }
    for usage in answers.values():
        cached = usage["cache_read_input_tokens"]
        yield (
            usage["input_tokens"] + usage["cache_creation_input_tokens"] + cached,
            cached,
            usage["output_tokens"],
        )


def codex(lines):
    """The last running total is the session's."""
    for info in list(objects_with("total_token_usage", lines))[-1:]:
        yield tuple(
            info["total_token_usage"][name]
            for name in ["input_tokens", "cached_input_tokens", "output_tokens"]
        )


def innermost(counts, parents):
    """A span around another with tokens repeats them."""
    outer = set()
    for span in counts:
        while span := parents.get(span):
            outer.add(span)
    return [own for span, own in counts.items() if span not in outer]


def counts_in(attributes):
    endings = [
        ["usage.input_tokens", "usage.prompt_tokens", "token_count.prompt"],
        ["cache_read_input_tokens", "prompt_details.cache_read"],
        ["usage.output_tokens", "usage.completion_tokens", "token_count.completion"],
    ]
    return tuple(
        max((int(value) for key, value in attributes if key.endswith(tuple(names))), default=0)
        for names in endings
    )


def otlp(documents):
    spans = [span for scope in objects_with("spans", documents) for span in scope["spans"]]
    counts = {
        span["spanId"]: counts_in(
            [(one["key"], one["value"].get("intValue", 0)) for one in span.get("attributes", [])]
        )
        for span in spans
    }
    parents = {span["spanId"]: span.get("parentSpanId") for span in spans}
    return innermost({span: own for span, own in counts.items() if any(own)}, parents)


def jaeger(documents):
    spans = [span for trace in objects_with("spans", documents) for span in trace["spans"]]
    counts = {
        span["spanID"]: counts_in([(tag["key"], tag["value"]) for tag in span["tags"]]) for span in spans
    }
    parents = {span["spanID"]: parent["spanID"] for span in spans for parent in span["references"]}
    return innermost({span: own for span, own in counts.items() if any(own)}, parents)


def langfuse(documents):
    for usage in (observation["usageDetails"] for observation in documents[0]["observations"]):
        yield usage.get("input", 0), 0, usage.get("output", 0)


def swe_agent(documents):
    for stats in (document["info"]["model_stats"] for document in documents):
        yield stats["tokens_sent"], 0, stats["tokens_received"]


def without_counts(documents):
    assert not re.search(r'"(usage|tokens)"', json.dumps(documents))
    return []


@pytest.mark.parametrize(
    ("place", "count"),
    [
        ("corpus/claude-code", claude_code),
        ("corpus/codex", codex),
        ("corpus/otlp", otlp),
        ("corpus/swe-agent", swe_agent),
        ("corpus/openai-chat", without_counts),
        ("corpus/vek", without_counts),
        ("samples/jaeger-trace.json", jaeger),
        ("samples/langfuse-trace.json", langfuse),
        ("samples/gemini-cli.jsonl", without_counts),
    ],
)
def test_tokens_equal_the_sums_in_the_source_files(home, place, count):
    if not (source := SHARED / place).exists():
        pytest.skip("there is no ../shared")
    files = [path for path in [source, *source.rglob("*")] if path.is_file()]
    calls = [call for path in files for call in count(records(path))]
    assert calls or count is without_counts
    for _ in range(2):
        home.run("import", source)
    totals = json.loads(home.run("stats", "--json"))
    assert [totals[name] or 0 for name in TOKENS] == [sum(call[n] for call in calls) for n in range(3)]
    for command in [["runs"], ["stats", "--by", "model,day"]]:
        rows = [json.loads(line) for line in home.run(*command, "--json").splitlines()]
        assert all(sum(row[name] or 0 for row in rows) == (totals[name] or 0) for name in TOKENS)


def test_the_page_on_totals_does_what_it_says(home, monkeypatch):
    page = (PROJECT / "docs/stats.md").read_text()
    blocks = lambda language: re.findall(rf"```{language}\n(.*?)```", page, re.S)  # noqa: E731
    status, shown, errors = home.finish(
        "bash", "-ec", "".join(blocks("sh")), PATH=f"{BINARY.parent}:/usr/bin:/bin"
    )
    assert status == 0 and shown.endswith(blocks("text")[0]), (shown, errors)
    monkeypatch.chdir(home.folder)
    assert [duckdb.sql(query).fetchall() for query in blocks("sql")] == [
        [("search", pytest.approx(28.52), 0.5)],
        [("m1", pytest.approx(0.00279))],
        [(2, "30")],
    ]


def fill(home):
    steps = [
        {
            "key": "a",
            "kind": "llm_call",
            "time": "2026-03-01T00:00:00.000000001Z",
            "meta": {"model": "m", "cost": 0.5},
        },
        {"key": "b", "kind": "=1+1", "name": "@x\n-2", "parents": [], "input": None, "output": "=cmd|'שלום'"},
        {
            "kind": "tool_call",
            "parents": ["a", "b"],
            "output": [2**70, 1.0, float("inf")],
            "meta": {"input_tokens": 3},
        },
        {"key": "gone", "kind": "x", "status": "error", "output": "secret", "meta": {"seconds": 2}},
    ]
    home.append(*steps)
    home.run("erase", "gone", "--fields", "output", "--reason", "asked", "--yes")
    home.append({"kind": "later", "run": "other"})


def check_rows(home, *source):
    """Compares the Parquet and the CSV with the JSON Lines of the same source, and returns the table."""
    nodes = [json.loads(line) for line in home.run("export", *source).splitlines()]
    for name in ["t.parquet", "t.csv"]:
        home.run("export", *source, "-o", name)
    table = pd.read_parquet(home.folder / "t.parquet")
    query = duckdb.execute(
        "SELECT * EXCLUDE (time, sealed_at, outside_time) FROM read_parquet(?)",
        [str(home.folder / "t.parquet")],
    )
    rows = [
        dict(zip([column[0] for column in query.description], row, strict=True)) for row in query.fetchall()
    ]
    csv.field_size_limit(1 << 30)
    with open(home.folder / "t.csv", encoding="utf-8-sig", newline="") as file:
        cells = list(csv.DictReader(file))
    assert nodes and list(table["id"]) == [row["id"] for row in cells] == [node["id"] for node in nodes]
    assert list(table["time"]) == [pd.Timestamp(node["time"]) for node in nodes]
    assert list(pd.read_csv(home.folder / "t.csv", parse_dates=["time"])["time"]) == list(table["time"])
    for node, row, line in zip(nodes, rows, cells, strict=True):
        for name in [
            "index",
            "id",
            "parents",
            "run",
            "agent",
            "kind",
            "name",
            "status",
            "key",
            "within",
            "writer",
        ]:
            assert row[name] == node.get(name)
        for name in ["input", "output", "meta"]:
            assert (row[name] is not None, json.loads(row[name] or "null")) == (name in node, node.get(name))
            assert line[name] == (row[name] or "")
        meta = node.get("meta") if isinstance(node.get("meta"), dict) else {}
        assert all(row[name] == meta.get(name) for name in [*TOKENS, "model", "cost"])
        assert (row["erased"], row["withheld"]) == (list(node.get("erased", [])), node.get("withheld", []))
        assert not any(cell.lstrip().startswith(("=", "+", "-", "@")) for cell in line.values())
    return table


def sealing_times(home):
    epochs = [json.loads(line) for line in home.run("epochs", "--json").splitlines()]
    sealers = [next(epoch for epoch in epochs if epoch["size"] > n) for n in range(epochs[-1]["size"])]
    return [pd.Timestamp(epoch["sealed_at"]) for epoch in sealers]


def test_a_table_agrees_with_the_export_of_each_source(served):
    fill(served)
    table = check_rows(served)
    assert list(table["sealed_at"]) == sealing_times(served) and table["seconds"].sum() == 2
    assert check_rows(served, "--log", served.url, "--token", served.token).equals(table)
    assert list(check_rows(served, "--status", "error")["key"]) == ["gone"]

    served.run(
        "bundle", "--period", f"{dt.datetime.now(dt.UTC).year - 1}-01..", "--reveal", "meta", "-o", "period"
    )
    assert list(check_rows(served, "period")["sealed_at"]) == list(table["sealed_at"])
    served.run("bundle", "main", "--reveal", "output", "-o", "run")
    assert len(check_rows(served, "run")) == 4
    served.run("compact", "--all")
    served.run("archive", "vault")
    assert check_rows(served, "vault")[: len(table)].equals(table)
    assert list(check_rows(served, "vault", "--run", "other")["kind"]) == ["later"]
    check_rows(served, min((served.folder / "vault").glob("*.cold")))


def test_the_corpus_and_several_row_groups_agree_with_the_export(corpus, home):
    home.append(*({"kind": "x", "output": f"{n} " * 100_000} for n in range(150)))
    check_rows(home)
    groups = duckdb.execute(
        "SELECT num_row_groups FROM parquet_file_metadata(?)", [str(home.folder / "t.parquet")]
    )
    assert groups.fetchone()[0] > 1


def test_a_table_without_rows_has_its_columns(home):
    home.run("export", "-o", "t.parquet")
    assert pd.read_parquet(home.folder / "t.parquet").shape == (0, 27)
