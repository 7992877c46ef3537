"""docs/gateraft.schema.json, as a validator reads it."""

import json
import tomllib

import jsonschema
import pytest
from conftest import ROOT

SCHEMA = json.loads((ROOT / "docs/gateraft.schema.json").read_text())
SAMPLES = [*(ROOT / "examples").glob("*.toml"), ROOT / "cli/src/demo_repo/gateraft.toml"]
START = "project = 'shop'\nrepo = '.'\n"


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda path: path.name)
def test_our_samples_fit(sample):
    jsonschema.validate(tomllib.loads(sample.read_text()), SCHEMA)


@pytest.mark.parametrize(
    "fault", ["bse = 'main'", "task_budget_usd = -1", "agent.timeout = 5", "[[gate]]\nlabels = []"]
)
def test_a_fault_is_found(fault):
    jsonschema.validate(tomllib.loads(START), SCHEMA)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(tomllib.loads(START + fault), SCHEMA)
