"""The event parser, under any chunking."""

import tracemalloc
from itertools import pairwise
from unittest.mock import patch

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.sources.channel import sse
from harness.sources.channel.errors import ProtocolViolation
from harness.sources.channel.sse import Dropped, EventParser

CUTS = st.lists(st.integers(0, 300), max_size=40)
LINES = st.text(st.characters(codec="utf-8", exclude_characters="\r\n"), min_size=1, max_size=12)
FRAGMENTS = [
    b"data:",
    b"data",
    b"id: ",
    b"event:",
    b":",
    b" ",
    b"\r",
    b"\n",
    b"\n\n",
    b"\xef\xbb\xbf",
]


def parse(stream, cuts=()):
    parser, edges = EventParser(), [0, *sorted(cuts), len(stream) + 300]
    events = [event for a, b in pairwise(edges) for event in parser.feed(stream[a:b])]
    return events, parser.last_id


@pytest.mark.parametrize(
    ("stream", "events", "last_id"),
    [
        (b"data: a\ndata:  b\n\n", [b"a\n b"], None),
        (b"\xef\xbb\xbfdata:a\r\n\r\ndata:b\r\r", [b"a", b"b"], None),
        ("data: a\u2028b\x85c\n\n".encode(), ["a\u2028b\x85c".encode()], None),
        (b"id: 1\ndata:\n\n: comment\n\n", [], "1"),
        (b"id: 1\ndata: a\n\ndata: b\n\nid: 2\ndata: unfinished\n", [b"a", b"b"], "1"),
        (b"id: 1\n\nid:\n\n", [], None),
        (b"id: 1\n\nid: \x00\xff\n\n", [], None),
        (b"event: ping\ndata: a\n\nevent: message\nnew: field\ndata: b\n\n", [b"b"], None),
        (b"hello\nthere\n\n", [Dropped("it is not a server-sent event")], None),
    ],
)
def test_streams_are_read_as_the_standard_says(stream, events, last_id):
    assert parse(stream) == parse(stream, range(len(stream))) == (events, last_id)


@given(
    st.lists(st.lists(LINES, min_size=1, max_size=3)), st.sampled_from(["\n", "\r\n", "\r"]), CUTS
)
def test_what_was_sent_comes_out_whatever_the_chunks_and_line_ends(messages, end, cuts):
    blocks = (
        [f"id: {number}", ": keep-alive", *(f"data: {line}" for line in lines), ""]
        for number, lines in enumerate(messages)
    )
    stream = "".join(line + end for block in blocks for line in block).encode()
    assert parse(stream, cuts) == (
        ["\n".join(lines).encode() for lines in messages],
        str(len(messages) - 1) if messages else None,
    )


@given(st.lists(st.sampled_from(FRAGMENTS) | st.binary(max_size=12), min_size=10), CUTS)
def test_chunking_never_changes_what_junk_or_an_oversized_event_comes_to(fragments, cuts):
    stream = b"".join(fragments) + b"\n\n\ndata: next\n\n"
    with patch.object(sse, "MAX_EVENT", 24):
        whole = parse(stream)
        assert parse(stream, cuts) == parse(stream, range(len(stream))) == whole
    assert whole[0][-1] == b"next"


@pytest.mark.parametrize("piece", [b"x", b"data: " + b"x" * 1017 + b"\n"], ids=["line", "event"])
def test_input_without_end_takes_bounded_memory_and_is_then_refused(piece):
    parser, chunk, events = EventParser(), piece * (65536 // len(piece)), []

    def feed():
        for _ in range(300):
            events.extend(parser.feed(chunk))

    tracemalloc.start()
    try:
        with pytest.raises(ProtocolViolation, match="over 16 MiB"):
            feed()
        assert tracemalloc.get_traced_memory()[1] < 3 * 2**20
    finally:
        tracemalloc.stop()
    assert events == [Dropped("it is over 1 MiB")]


def test_weeks_of_keep_alive_comments_never_add_up_to_an_event():
    assert parse((b":" + b"x" * 1000 + b"\n") * 2000 + b"data: a\n\n") == ([b"a"], None)
