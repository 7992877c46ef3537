"""The checker finds what it is there to find."""

import json
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import pytest
from check import Exchange, main, problems

MERGED = {"sha": "a" * 40, "merged": True, "message": "Merged"}
MERGE = Exchange("PUT", "/repos/a/b/pulls/1/merge", "", {"merge_method": "squash"}, 200, MERGED)


@pytest.mark.parametrize(
    "change",
    [
        {},
        {"path": "/repositories/7/pulls/1/merge"},
        {"status": 405, "response": {"message": "No"}},
        {"status": 401, "response": {"message": "Bad credentials"}},
    ],
)
def test_a_right_exchange_passes(change: dict[str, Any]) -> None:
    assert problems(replace(MERGE, **change)) == []


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        ({"response": {"merged": True, "message": "Merged"}}, "sha: Field required"),
        ({"response": MERGED | {"merged": "true"}}, "merged: Input should be a valid boolean"),
        ({"response": MERGED | {"commit": ""}}, "commit: Extra inputs"),
        ({"status": 405, "response": {"message": 1}}, "the answer is no"),
        ({"status": 410}, "does not list this status"),
        ({"status": 204, "response": None}, "does not list this status"),
        ({"request": {"merge_method": "octopus"}}, "the request is no"),
        ({"request": {"head_commit_id": ""}}, "the request is no"),
        ({"query": "force=1"}, "no parameter force"),
        ({"method": "POST"}, "no such route"),
        ({"path": "/repos/a/b/pulls/1/land"}, "no such route"),
    ],
)
def test_a_wrong_exchange_is_found(change: dict[str, Any], problem: str) -> None:
    [found] = problems(replace(MERGE, **change))
    assert problem in found


def test_a_recording_passes_only_if_it_has_exchanges_and_all_are_right(tmp_path: Path) -> None:
    (tmp_path / "empty.jsonl").touch()
    assert main(tmp_path) == 1
    (tmp_path / "right.jsonl").write_text(json.dumps(asdict(MERGE)))
    assert main(tmp_path) == 0
    (tmp_path / "wrong.jsonl").write_text(json.dumps(asdict(replace(MERGE, response={}))))
    assert main(tmp_path) == 1
