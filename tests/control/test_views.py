"""The engine's objects as the socket's messages."""

from dataclasses import fields
from datetime import UTC, datetime

from harness.daemon import views
from harness.model.records import RunRecord


def test_a_record_reaches_clients_with_every_field_that_is_stored():
    now = datetime.now(UTC)
    values = {f.name: now if "datetime" in str(f.type) else f.name for f in fields(RunRecord)}
    record = RunRecord(**values)
    assert views.record(record) == record.to_json()
