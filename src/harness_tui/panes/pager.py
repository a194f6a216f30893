"""Fetches, from one of the daemon's long lists, the part that a table is showing."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Hashable
from contextlib import suppress
from typing import Generic, NamedTuple

from harness.model.errors import HarnessError
from harness.protocol.client import Refused
from harness_tui.background import spawn
from harness_tui.session import Session
from harness_tui.views.column_layout import Row
from harness_tui.widgets.table import Page, Table, single_page

MARGIN = 50
"""Rows that are kept beyond each end of the view, so that scrolling does not wait."""


class _PageKey(NamedTuple):
    scope: str | None
    query: Hashable
    offset: int
    limit: int


class Pager(Generic[Row]):
    def __init__(
        self, session: Session, table: Table[Row], fetch: Callable[[int, int], Awaitable[Page[Row]]]
    ) -> None:
        """`fetch` takes an offset and a limit."""
        self._session, self._table, self._fetch = session, table, fetch
        self._page: Page[Row] | None = None
        self._wanted: _PageKey | None = None
        self._scope: str | None = None
        self._page_words = self._shown_words = table.words
        self._fetching = False
        self.refusal: str | None = None
        """Why the daemon refused the last query."""

    def page(self, scope: str | None, query: Hashable) -> Page[Row] | None:
        """The last page fetched. A change of `query` or of the scroll position fetches another.

        After a change of `scope` the last page is of no use, so it is dropped.
        """
        if scope != self._scope:
            self._scope, self._page = scope, None
        offset = max(0, self._table.top // MARGIN - 1) * MARGIN
        wanted = _PageKey(scope, query, offset, (self._table.rows_in_view // MARGIN + 4) * MARGIN)
        if wanted != self._wanted:
            self._wanted = wanted
            if not self._fetching:
                self._fetching = True
                spawn(self._table, self._fetch_until_current)
        if self._shown_words != self._page_words:  # the columns still fit the last filter's rows
            self._shown_words = self._page_words
            self._table.forget_widths()
        return self._page

    async def _fetch_until_current(self) -> None:
        fetched = None
        with suppress(HarnessError):  # the daemon has gone; reconnecting fetches again
            while self._wanted and self._wanted is not fetched:
                fetched, began = self._wanted, time.monotonic()
                words = self._table.words
                try:
                    page, self.refusal = await self._fetch(fetched.offset, fetched.limit), None
                except Refused as error:
                    page, self.refusal = single_page([]), str(error)
                self._page = page if fetched.scope == self._scope else None
                self._page_words = words
                self._session.changed()
                # Wait as long as the fetch took, to use at most half of the daemon's time.
                await asyncio.sleep(time.monotonic() - began)
        self._fetching = False
