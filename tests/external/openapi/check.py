"""Checks the exchanges that the stand-in for GitHub has recorded against GitHub's description.

GATERAFT_GITHUB_EXCHANGES=$PWD/target/exchanges cargo test --workspace
target/tools/openapi/bin/python tests/external/openapi/check.py target/exchanges
"""

import json
import sys
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import parse_qs

from description import Operation, adapter, find
from pydantic import ValidationError

# GraphQL has a schema of its own, which is not checked.
GRAPHQL = "/api/graphql"
# The description leaves out these failures, which GitHub's users have reported.
REPORTED = {
    ("POST", "/repos/{owner}/{repo}/statuses/{sha}", 422),
    ("GET", "/repos/{owner}/{repo}/commits/{ref}/check-runs", 422),
}


@dataclass(frozen=True)
class Exchange:
    method: str
    path: str
    query: str
    request: object
    status: int
    response: object


def mismatches(what: str, model: str | None, value: object) -> Iterator[str]:
    """How a value differs from its model. No type is converted, and no unknown field allowed."""
    if model is None:
        if value is not None:
            yield f"{what} has a body, and the description has none"
        return
    try:
        adapter(model).validate_json(json.dumps(value), strict=True, extra="forbid", by_name=False)
    except ValidationError as error:
        causes = [f"{'.'.join(map(str, it['loc']))}: {it['msg']}" for it in error.errors()]
        yield f"{what} is no {model[:60]}: {'; '.join(causes[:5])}"


def is_possible_anywhere(exchange: Exchange) -> bool:
    """Whether GitHub's guides to the REST API give this answer for every route."""
    message = exchange.response.get("message", "") if isinstance(exchange.response, dict) else ""
    match exchange.status:
        case 301 | 304:
            return exchange.method == "GET"
        case 307 | 401 | 429:
            return True
        case 403:
            return "rate limit" in message or message.startswith("Resource not accessible by")
        case 404:
            return bool(message == "Not Found")
    return exchange.status >= 500


def answer_problems(operation: Operation, exchange: Exchange) -> Iterator[str]:
    status, response = exchange.status, exchange.response
    if status in operation.failures:
        yield from mismatches("the answer", operation.failures[status], response)
    elif status in (200, 201, 202) and operation.success:
        yield from mismatches("the answer", operation.success, response)
    elif status in (204, 302) and not operation.success:
        yield from mismatches("the answer", None, response)
    elif (operation.method, operation.route, status) in REPORTED:
        yield from mismatches("the answer", "ValidationError", response)
    elif not is_possible_anywhere(exchange):
        yield "the description does not list this status"


def problems(exchange: Exchange) -> list[str]:
    operation = find(exchange.method, exchange.path)
    if not operation:
        return [f"{exchange.method} {exchange.path}: the description has no such route"]
    unknown = parse_qs(exchange.query, keep_blank_values=True).keys() - operation.parameters
    found = [f"the description has no parameter {name}" for name in sorted(unknown)]
    # githubkit does not say whether a body may be left out, so none counts as an empty one.
    is_left_out = exchange.request is None and operation.request
    # `doctor` tries its rights with writes that have no fields, and that must be refused.
    if exchange.request != {} or exchange.status not in (403, 404, 422):
        request = {} if is_left_out else exchange.request
        found += mismatches("the request", operation.request, request)
    found += answer_problems(operation, exchange)
    return [f"{operation.method} {operation.route} {exchange.status}: {it}" for it in found]


def main(folder: Path) -> int:
    lines = {line for file in folder.glob("*.jsonl") for line in file.read_bytes().splitlines()}
    exchanges = [Exchange(**json.loads(line)) for line in sorted(lines)]
    exchanges = [exchange for exchange in exchanges if exchange.path != GRAPHQL]
    if not exchanges:
        print(f"{folder} has no exchanges; run the tests with GATERAFT_GITHUB_EXCHANGES set to it")
        return 1
    found = Counter(problem for exchange in exchanges for problem in problems(exchange))
    for problem, count in sorted(found.items()):
        print(f"{problem} ({count} times)")
    routes = {(it.method, it.route) for e in exchanges if (it := find(e.method, e.path))}
    print(f"{len(exchanges)} exchanges of {len(routes)} operations, and {len(found)} problems")
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
