"""The page that `page/build.py` has built, in a browser, against the command."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest
from conftest import BINARY

PROJECT = Path(__file__).parents[2]
VECTORS = PROJECT / "spec/vectors"
PERIODS = VECTORS / "periods"


@pytest.fixture
def verifier(page):
    """The page, opened from a file. It fails the test if the page makes a request."""
    page.goto((PROJECT / "target/verify.html").as_uri())
    page.evaluate("document.querySelectorAll('details').forEach(one => one.open = true)")
    requests = []
    page.context.on("request", lambda request: requests.append(request.url))
    yield page
    assert [url for url in requests if not url.startswith("blob:")] == []


def fill(page, files, key, options):
    page.set_input_files("[name=evidence]", files)
    page.fill("[name=key]", key.read_text())
    for field, option in [("since", "--since"), ("policy", "--policy"), ("roots", "--tsa-root")]:
        page.set_input_files(f"[name={field}]", options.get(option, []))
    page.fill("[name=agent]", options.get("--agent", ""))


def saved(page, button):
    with page.expect_download() as download:
        page.click(button)
    return Path(download.value.path()).read_bytes()


def command(folder, name, files, key, options):
    """Runs the command on copies of the files, so that it gives their bare names, as the page does."""
    named = {option: file for option, file in options.items() if isinstance(file, Path)}
    for file in [*files, *named.values()]:
        shutil.copy(file, folder)
    options = options | {option: file.name for option, file in named.items()}
    words = [BINARY, name, *(file.name for file in files), "--key", key, *sum(options.items(), ())]
    return subprocess.run(words, cwd=folder, env={"HOME": str(folder)}, capture_output=True)


def findings(report):
    """Returns a report without the time of the check and the command that repeats it."""
    return re.sub(r'<p class="muted">Stepseal .*?</p>|<pre class="command">.*?</pre>', "", report.decode())


def compare(page, folder, files, key, options):
    """Checks that the page gives the command's status and report, and returns that status."""
    ran = command(folder, "verify", files, key, {**options, "--html": "report.html"})
    fill(page, files, key, options)
    page.click("[name=check]")
    status = page.wait_for_selector("body[data-status]").get_attribute("data-status")
    assert int(status) == ran.returncode, files
    ours, theirs = findings(saved(page, "#save")), findings((folder / "report.html").read_bytes())
    if ran.stderr:
        # The command adds advice about its options to a failure's message.
        message = re.search(r'<p class="headline">(.*?)</p>', ours)[1]
        assert f'<p class="headline">{message}' in theirs, files
    else:
        assert ours == theirs, files
    return ran.returncode


def test_the_page_gives_the_commands_verdict_on_every_vector(verifier, tmp_path):
    statuses = {}
    for file in sorted(path for path in VECTORS.rglob("*") if path.is_file()):
        key = next(folder / "key.vkey" for folder in file.parents if (folder / "key.vkey").exists())
        files, options = [file], {}
        if file.suffix == ".consistency":
            options = {"--since": VECTORS / "old.checkpoint"}
        elif PERIODS in file.parents:
            options = {"--tsa-root": PERIODS / "root.pem"}
        elif file.parent.name == "witnessed" and file.name != "checkpoint":
            files, options = [file.parent / "checkpoint"], {"--policy": file}
        statuses[file] = compare(verifier, tmp_path, files, key, options)
    assert all(status != 0 for file, status in statuses.items() if file.parent.name == "refused")
    passed = {file.suffix for file, status in statuses.items() if status == 0}
    assert passed >= {".bundle", ".checkpoint", ".cold", ".consistency", ".proof", ".tlog-proof"}


def test_periods_are_checked_together_and_sampled(verifier, tmp_path):
    key, options = PERIODS / "key.vkey", {"--agent": "refund"}
    february, march, april = (PERIODS / f"{month}.bundle" for month in ("february", "march", "april"))
    assert compare(verifier, tmp_path, [february, april], key, options) == 1
    assert compare(verifier, tmp_path, [march, february], key, options) == 0
    assert "exactly these 4 steps" in verifier.frame_locator("#report").locator(".verdict").inner_text()

    verifier.fill("[name=sample]", "2")
    assert verifier.is_hidden("#result")
    verifier.fill("[name=seed]", "audit 17")
    sampled = {**options, "--sample": "2", "--seed": "audit 17", "--format": "csv"}
    assert (
        saved(verifier, "[name=csv]") == command(tmp_path, "export", [march, february], key, sampled).stdout
    )
