"""Cuts a list into pages."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar
from urllib.parse import urlencode

from flask import request

ROWS_PER_PAGE = 50
_LAST_PAGE = 10**9
_LONGEST_SEARCH = 200

_Row = TypeVar("_Row")


@dataclass(frozen=True)
class ListPage(Generic[_Row]):
    """Some rows of a list, with the addresses of the pages around them, if there are any."""

    rows: Sequence[_Row]
    newer: str | None
    older: str | None


def page_of(fetch: Callable[[int, int], Sequence[_Row]]) -> ListPage[_Row]:
    """Return the page that the request asks for. `fetch` takes a limit and an offset."""
    number = min(max(request.args.get("page", 1, type=int), 1), _LAST_PAGE)
    rows = fetch(ROWS_PER_PAGE + 1, (number - 1) * ROWS_PER_PAGE)
    return ListPage(
        rows[:ROWS_PER_PAGE],
        _address(number - 1) if number > 1 else None,
        _address(number + 1) if len(rows) > ROWS_PER_PAGE else None,
    )


def typed(name: str) -> str:
    """Return what the user has typed into a field of a list's search form."""
    return request.args.get(name, "").strip()[:_LONGEST_SEARCH]


def _address(number: int) -> str:
    """Return the address of another page of the present list, with the same search."""
    return "?" + urlencode(request.args.to_dict() | {"page": str(number)})
