from itertools import pairwise

from hypothesis import given, settings
from hypothesis import strategies as st
from openai._streaming import SSEDecoder

from smoothguard.wire.sse import EventReader

seeded = settings(derandomize=True, deadline=None, max_examples=200)
cuts = st.lists(st.integers(0, 200), max_size=12)
lines = st.text(st.characters(codec="utf-8", exclude_characters="\r\n"), min_size=1, max_size=10)


def read_in_pieces(stream, positions):
    reader = EventReader()
    bounds = pairwise([0, *sorted(positions), max([len(stream), *positions])])
    return [data for start, end in bounds for data in reader.feed(stream[start:end])]


@seeded
@given(
    st.lists(st.lists(lines, min_size=1, max_size=3), max_size=4), st.sampled_from(["\n", "\r\n", "\r"]), cuts
)
def test_it_reads_what_the_official_decoder_reads_wherever_the_bytes_are_cut(events, end, positions):
    framed = (
        f": ping{end}event: e{end}" + "".join(f"data: {line}{end}" for line in event) + end
        for event in events
    )
    stream = "".join(framed).encode()
    expected = ["\n".join(event) for event in events]
    assert [event.data for event in SSEDecoder().iter_bytes(iter([stream]))] == expected
    assert [data.decode() for data in read_in_pieces(stream, positions)] == expected


@seeded
@given(st.lists(st.sampled_from([b"data:", b"\r", b"\n", b" ", b":", b"\xff", b"x"]), max_size=60), cuts)
def test_cuts_never_change_what_is_read_from_any_bytes(pieces, positions):
    stream = b"".join(pieces)
    assert read_in_pieces(stream, positions) == read_in_pieces(stream, [])


def test_a_line_may_be_very_long():
    assert read_in_pieces(b"data: " + b"x" * 500_000 + b"\n\n", range(0, 500_000, 4096)) == [b"x" * 500_000]
