from hypothesis import given
from hypothesis import strategies as st

from dicom_node.spool.segments import MAGIC, Label, Spool, SpoolSegment

LABEL = Label(1, "PET1", "LYMPHOMA", "127.0.0.1")
instances = st.lists(
    st.binary(min_size=1, max_size=200) | st.just(MAGIC * 9), min_size=1, max_size=6
)


def write(spool, payloads):
    segment, records = SpoolSegment(spool.folder), []
    for payload in payloads:
        with spool.incoming() as instance:
            instance.write(payload)
            records.append(segment.append(instance, instance.finish(), LABEL))
    segment.close()
    return spool.folder / segment.name, records


@given(instances, st.data())
def test_a_torn_tail_loses_only_the_records_that_it_cuts(tmp_path_factory, payloads, data):
    spool = Spool(tmp_path_factory.mktemp("torn"))
    path, records = write(spool, payloads)
    cut = data.draw(st.integers(0, path.stat().st_size))
    path.write_bytes(path.read_bytes()[:cut])
    whole = [(r, p) for r, p in zip(records, payloads, strict=True) if r.offset + r.size <= cut]
    assert [(record, bytes(view)) for record, view in spool.records(path.name)] == whole


@given(instances, st.data())
def test_a_flipped_bit_loses_one_record_and_alters_none(tmp_path_factory, payloads, data):
    spool = Spool(tmp_path_factory.mktemp("flipped"))
    path, records = write(spool, payloads)
    content = bytearray(path.read_bytes())
    place = data.draw(st.integers(0, len(content) - 1))
    content[place] ^= 1 << data.draw(st.integers(0, 7))
    path.write_bytes(content)
    hit = next(n for n, record in enumerate(records) if place < record.offset + record.size)
    read = [bytes(view) for _, view in spool.records(path.name)]
    assert read == payloads[:hit] + payloads[hit + 1 :]


def test_an_instance_too_large_for_memory_is_stored_whole(tmp_path):
    spool, chunks = Spool(tmp_path), [bytes([n]) * 700_001 for n in range(9)]
    segment = SpoolSegment(spool.folder)
    with spool.incoming() as instance:
        for chunk in chunks:
            instance.write(chunk)
        segment.append(instance, instance.finish(), LABEL)
    segment.close()
    assert [bytes(view) for _, view in spool.records(segment.name)] == [b"".join(chunks)]
    assert [path.name for path in spool.folder.iterdir()] == [segment.name]
