"""Test deliveries, signed as the scheme's real sender would sign them."""

import ssl
import time
import uuid
from urllib.parse import quote

import httpx

from harness.config.model import Config
from harness.config.webhook_table import WebhookTable
from harness.model.errors import HarnessError, UnknownSource, suggestion
from harness.payloads.filters import EVERY_EVENT
from harness.payloads.strict_json import utf8
from harness.version import __version__

REFUSALS = {
    401: "the daemon holds another secret or scheme; run `harness reload`",
    404: "the source is disabled, no harness binds it, or the daemon has not loaded it",
    413: "the body is over max_body",
    429: "the route is over its rate_limit; try again shortly",
    503: "the daemon is overloaded, or cannot record it; `harness doctor` says which",
}


class SendFailed(HarnessError):
    code = "unreachable"


def webhook_table(config: Config, name: str) -> WebhookTable:
    table = config.sources.get(reference := f"webhook.{name}")
    if not isinstance(table, WebhookTable):
        raise UnknownSource(f"no [{reference}] is declared{suggestion(reference, config.sources)}")
    return table


def send_test(
    config: Config, name: str, base_url: str, event: str | None = None, body: bytes | None = None
) -> httpx.Response:
    """By default, the scheme's sample of the first event that the source allows."""
    table = webhook_table(config, name)
    listed = (each for each in table.events or [] if each != EVERY_EVENT)
    event, delivery_id = event or next(listed, "ping"), str(uuid.uuid4())
    payload = table.scheme.sample(event, delivery_id) if body is None else body
    request = signed_delivery(base_url, name, table, payload, event, delivery_id)
    try:
        with httpx.Client(verify=_tls_context(config), trust_env=False, timeout=35) as client:
            return client.send(request)
    except httpx.HTTPError as error:
        raise SendFailed(f"cannot deliver to {base_url}: {type(error).__name__}") from None


def signed_delivery(
    base_url: str,
    name: str,
    table: WebhookTable,
    body: bytes,
    event: str | None = None,
    delivery_id: str | None = None,
    now: float | None = None,
) -> httpx.Request:
    scheme, delivery_id = table.scheme, delivery_id or str(uuid.uuid4())
    headers = {"Content-Type": scheme.content_type(body), "User-Agent": f"harness/{__version__}"}
    if scheme.event_header and event:
        headers[scheme.event_header] = event
    if scheme.delivery_header:
        headers[scheme.delivery_header] = delivery_id
    headers |= scheme.sign(table.key, body, delivery_id, time.time() if now is None else now)
    url = base_url + table.path(name, quote(table.secret.get_secret_value(), safe=""))
    encoded = {header.encode(): utf8(value) for header, value in headers.items()}
    return httpx.Request("POST", url, headers=encoded, content=body)


def _tls_context(config: Config) -> ssl.SSLContext:
    """A context that trusts the listener's own certificate, whatever name is on it."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if certificate := config.server.webhook_tls_cert_file:
        context.load_verify_locations(certificate)
    context.check_hostname = False
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    return context
