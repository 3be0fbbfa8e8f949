"""`export --format atif`, under the validation of the format's own package."""

import json
from pathlib import Path

import atif
import pytest

SAMPLES = sorted((Path(__file__).parents[2] / "fuzz/histories").glob("[acgjlops]*"))


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda path: path.name)
def test_each_imported_run_is_a_valid_trajectory(home, sample):
    home.run("import", sample)
    run = json.loads(home.run("export").splitlines()[-1])["run"]
    trajectory = atif.Trajectory.model_validate_json(home.run("export", "--run", run, "--format", "atif"))
    assert trajectory.session_id == run
