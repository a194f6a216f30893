"""One webhook source: from a request's headers and body to its answer."""

import asyncio
import math
from collections import Counter
from datetime import datetime
from functools import cached_property, partial
from typing import NamedTuple

from starlette.responses import Response

from harness.config.webhook_table import WebhookTable
from harness.model.errors import Unavailable
from harness.model.refusals import Refusal
from harness.model.text import plural
from harness.model.units import Rate
from harness.payloads.body import BodyTooLarge
from harness.payloads.filters import name_refusal
from harness.payloads.seeds import InvalidSeeds, SeedsTooLarge, declared_seeds
from harness.protocol import messages
from harness.schemes import Delivery, Scheme, suggested_settings
from harness.sources.delivery_record import Accepted
from harness.sources.source import (
    BoundHarnesses,
    DeliveryOutcome,
    Source,
    SourceContext,
    SourceState,
)
from harness.sources.webhook.parsing import (
    ParsedDelivery,
    event_id_for,
    is_quick_to_parse,
    parse_delivery,
    printable,
)
from harness.sources.webhook.responses import (
    EMPTY,
    TOO_LARGE,
    UNAUTHORIZED,
    UNAVAILABLE,
    JsonResponse,
)

IGNORED_SUBJECT_RATE = Rate(tokens=100, seconds=1)
"""Parsing a body only for its subject costs twice as much as all the rest of ignoring it."""


class TokenBucket:
    def __init__(self, rate: Rate, now: float) -> None:
        self.rate = rate
        self._tokens = float(rate.tokens)
        self._filled_at = now

    def seconds_until_token(self, now: float) -> int:
        """Zero when there is one to spend."""
        per_second = self.rate.tokens / self.rate.seconds
        self._tokens = min(self.rate.tokens, self._tokens + (now - self._filled_at) * per_second)
        self._filled_at = now
        return max(0, math.ceil(round((1 - self._tokens) / per_second, 9)))

    def spend(self) -> None:
        self._tokens -= 1


class WebhookSource(Source):
    table: WebhookTable

    def __init__(self, reference: str, context: SourceContext) -> None:
        super().__init__(reference, context)
        self.refusals: Counter[Refusal] = Counter()
        self._hints: Counter[str] = Counter()
        self._bucket: TokenBucket | None = None

    def configure(
        self, table: WebhookTable, bound: BoundHarnesses, *, listening: bool
    ) -> "Route | None":
        """Apply a table. Returns its route, unless it is disabled or no harness is bound to it."""
        if self.state and table.verify != self.table.verify:
            self._hints.clear()
        self.table, self.harnesses = table, list(bound)
        if table.rate_limit is None:
            self._bucket = None
        elif self._bucket is None or self._bucket.rate != table.rate_limit:
            self._bucket = TokenBucket(table.rate_limit, self._context.clock.monotonic())
        if not table.enabled or not bound:
            self.set_state(SourceState.UNBOUND if table.enabled else SourceState.DISABLED)
            return None
        self.set_state(SourceState.LISTENING if listening else SourceState.NO_LISTENER)
        return Route(self, self._context, bound, self._bucket)

    def hint(self, problem: str, fix: str) -> None:
        """Count a likely setup mistake. Neither text may quote the request."""
        self._hints[f"{problem}: {fix}"] += 1
        self._changed()

    def view(self) -> messages.Source:
        view = super().view()
        view["path"], view["verify"] = self.table.path(self.name), self.table.verify
        view["events"], view["filters"] = self.table.events or [], self.table.filters
        view["refusals"] = {refusal: self.refusals[refusal] for refusal in Refusal}
        view["hints"] = [f"{plural(n, 'request')} {hint}" for hint, n in self._hints.items()]
        return view


class _Result(NamedTuple):
    decision: DeliveryOutcome | None
    response: JsonResponse
    filter: str | None = None
    message: str | None = None
    accepted: Accepted | None = None


class Route:
    """A source as one config defined it."""

    def __init__(
        self,
        source: WebhookSource,
        context: SourceContext,
        bound: BoundHarnesses,
        bucket: TokenBucket | None,
    ) -> None:
        self.source = source
        self.table = source.table
        self._bound = bound
        self._clock = context.clock
        self._bucket = bucket
        self._takes_files = any(harness.workspace_files for harness in bound.values())

    # Lazy, because a reload builds every route at once and would block the loop.
    @cached_property
    def scheme(self) -> Scheme:
        return self.table.scheme

    @cached_property
    def _key(self) -> bytes:
        return self.table.key

    @cached_property
    def _ignored(self) -> JsonResponse:
        return self._success(decision="ignored")

    @cached_property
    def _ignored_subjects(self) -> TokenBucket:
        return TokenBucket(IGNORED_SUBJECT_RATE, self._clock.monotonic())

    def refuse_oversized(self, peer: str) -> JsonResponse:
        self.source.count("too_large")
        self.source.log.warning("delivery refused", peer=peer, reason="too_large")
        return TOO_LARGE

    def probe(self, delivery: Delivery, peer: str, now: datetime) -> Response:
        """Answer a HEAD, with which some senders check a URL before they save it."""
        return EMPTY if self._verifies(self.scheme, delivery, peer, now) else UNAUTHORIZED

    async def deliver(self, delivery: Delivery, peer: str, now: datetime) -> Response:
        source, scheme = self.source, self.scheme.variant(delivery)
        if scheme.is_probe(delivery):
            return EMPTY
        if not self._verifies(scheme, delivery, peer, now):
            return UNAUTHORIZED
        if self._ignored_by_header(scheme, delivery, now):
            return self._ignored
        parse = partial(parse_delivery, source.reference, self.table, scheme, delivery, now)
        try:
            parsed = parse() if is_quick_to_parse(delivery) else await asyncio.to_thread(parse)
        except BodyTooLarge:
            return self.refuse_oversized(peer)
        result = self._refusal(parsed) or await self._fire(parsed)
        source.record_delivery(
            now,
            result.decision,
            event=printable(parsed.event.name),
            event_id=parsed.event.event_id,
            subject=parsed.subject,
            filter=result.filter,
            message=result.message,
            accepted=result.accepted,
        )
        if error := result.response.fields.get("error"):
            source.log.warning("delivery refused", peer=peer, reason=error)
        elif scheme.wants_empty_answer(delivery):
            return EMPTY
        return result.response

    def _verifies(self, scheme: Scheme, delivery: Delivery, peer: str, now: datetime) -> bool:
        source = self.source
        if delivery.repeated and (header := scheme.repeated_header(delivery)):
            source.hint(f"had two {header} headers", "have the sender or the proxy set only one")
            refusal: Refusal | None = Refusal.MALFORMED_HEADER
        else:
            refusal = scheme.refusal(self._key, delivery, now.timestamp())
        if refusal is None:
            return True
        source.log.warning("delivery refused", peer=peer, reason=refusal)
        unsigned = refusal is Refusal.MISSING_HEADER and not delivery.header(
            scheme.signature_header
        )
        if unsigned and (settings := suggested_settings(delivery)):
            source.hint("had another scheme's headers", f"set {settings}")
            refusal = Refusal.OTHER_SCHEME
        source.refusals[refusal] += 1
        source.count("unauthorized")
        return False

    def _ignored_by_header(self, scheme: Scheme, delivery: Delivery, now: datetime) -> bool:
        """Apply `events` without parsing the body, unless the record needs something from it."""
        if scheme.event_path or scheme.delivery_path:
            return False
        name = scheme.event_name(delivery, None)
        if not (refused := name_refusal(name, self.table.events)):
            return False
        subjects = self._ignored_subjects
        if self.table.subject and not subjects.seconds_until_token(self._clock.monotonic()):
            subjects.spend()
            return False
        self.source.record_delivery(
            now,
            "ignored",
            event=printable(name),
            event_id=event_id_for(scheme.delivery_id(delivery, None)),
            filter=refused.filter,
            message=refused.message,
        )
        return True

    def _refusal(self, parsed: ParsedDelivery) -> _Result | None:
        event = parsed.event
        if (reply := self.scheme.handshake(event.payload)) is not None:
            return _Result("ignored", JsonResponse(200, reply), message="a handshake starts no run")
        if refused := parsed.refused:
            return _Result("ignored", self._ignored, refused.filter, refused.message)
        if self.source.has_seen(parsed.identity):
            return _Result(
                "duplicate", self._success(event_id=event.event_id, decision="duplicate")
            )
        try:
            if self._takes_files:
                declared_seeds(event.payload)
        except SeedsTooLarge as error:
            response = JsonResponse(413, TOO_LARGE.fields | {"message": str(error)})
            return _Result("too_large", response, message=str(error))
        except InvalidSeeds as error:
            response = JsonResponse(
                400, {"error": "invalid_workspace_files", "message": str(error)}
            )
            return _Result("invalid", response, message=str(error))
        if self._bucket and (wait := self._bucket.seconds_until_token(self._clock.monotonic())):
            response = JsonResponse(429, {"error": "rate_limited"}, {"Retry-After": str(wait)})
            return _Result("rate_limited", response)
        return None

    async def _fire(self, parsed: ParsedDelivery) -> _Result:
        event, identity, subject, _ = parsed
        try:
            # No await comes between `has_seen` and this, so two tries at once cannot both fire.
            accepted = self.source.accept(event, self._bound, subject=subject, identity=identity)
            if not accepted.fired:
                return _Result("ignored", self._ignored, accepted=accepted)
            if self._bucket:
                self._bucket.spend()
            await asyncio.sleep(0)  # let the run start before the answer is written
            await self.source.synced(accepted)
        except Unavailable:
            return _Result(None, UNAVAILABLE)
        if accepted.missed_by:  # only the sender still has their copy
            return _Result("fired", UNAVAILABLE, accepted=accepted)
        response = self._success(
            event_id=event.event_id, decision="fired", firings=accepted.firings
        )
        return _Result("fired", response, accepted=accepted)

    def _success(self, **fields: object) -> JsonResponse:
        return JsonResponse(self.scheme.accept_status, {"webhook": self.source.name, **fields})
