"""GitHub's OpenAPI description, as read from the client that githubkit generates from it.

That client has each operation's route, its parameters, and the models of its request, of its
success and of its listed failures. It does not have the status of a success.
"""

import ast
import re
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any, Literal, Union

from pydantic import TypeAdapter

# These are imported by name, since mypy takes most of a minute to read them.
MODELS = import_module("githubkit_schemas.v2022_11_28.models")
CLIENT = import_module("githubkit_schemas.v2022_11_28.rest")

ROUTE = re.compile(r"^\s*(GET|POST|PUT|PATCH|DELETE) (/\S*)$", re.MULTILINE)
# The parameters whose values may have slashes.
WITH_SLASHES = {"{branch}", "{ref}"}


@dataclass(frozen=True)
class Operation:
    """One method on one route. Each model is given as a Python type, as in `list[Issue]`."""

    method: str
    route: str
    parameters: frozenset[str]
    request: str | None
    success: str | None
    failures: dict[int, str]


class Names(dict[str, object]):
    """The names that a model's type may use. A model is loaded when it is first named."""

    def __missing__(self, name: str) -> object:
        try:
            return getattr(MODELS, name)
        except AttributeError:
            raise KeyError(name) from None


@cache
def adapter(model: str) -> TypeAdapter[Any]:
    return TypeAdapter(eval(model, {}, Names(Union=Union, Literal=Literal)))


def read_operation(function: ast.FunctionDef) -> Operation | None:
    route = ROUTE.search(ast.get_docstring(function) or "")
    if not route:
        return None
    parameters: list[str] = []
    request, success, failures = None, None, {}
    for node in ast.walk(function):
        match node:
            case ast.Assign(targets=[ast.Name("params")], value=ast.Dict(keys=keys)):
                parameters = [ast.literal_eval(key) for key in keys if key]
            case ast.Call(func=ast.Name("type_validate_python"), args=[model, _]):
                request = ast.unparse(model)
            case ast.keyword("response_model", model):
                success = ast.unparse(model)
            case ast.keyword("error_models", ast.Dict(keys=keys, values=values)):
                statuses = [ast.literal_eval(key) for key in keys if key]
                listed = zip(statuses, map(ast.unparse, values), strict=True)
                failures = {int(status): model for status, model in listed if status.isdigit()}
    return Operation(route[1], route[2], frozenset(parameters), request, success, failures)


def pattern(route: str) -> re.Pattern[str]:
    def part(text: str) -> str:
        if text in WITH_SLASHES:
            return ".+"
        return "[^/]+" if text.startswith("{") else re.escape(text)

    return re.compile("/".join(map(part, route.split("/"))))


@cache
def operations() -> list[tuple[re.Pattern[str], Operation]]:
    """Every operation. Those with the most fixed text in their routes come first."""
    files = Path(CLIENT.__path__[0]).glob("*.py")
    nodes = (node for file in files for node in ast.walk(ast.parse(file.read_text())))
    found = [read_operation(node) for node in nodes if isinstance(node, ast.FunctionDef)]
    ordered = sorted(filter(None, found), key=lambda it: -len(re.sub(r"\{.*?\}", "", it.route)))
    return [(pattern(operation.route), operation) for operation in ordered]


@cache
def find(method: str, path: str) -> Operation | None:
    # GitHub's redirects and links name a repository by its id. The description leaves that out.
    path = re.sub(r"^/repositories/\d+", "/repos/owner/name", path)
    fitting = (it for route, it in operations() if it.method == method and route.fullmatch(path))
    return next(fitting, None)
