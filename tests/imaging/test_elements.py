"""Our element parser reads what pydicom reads, in real files and in generated ones."""

import struct
import zlib
from io import BytesIO

import pydicom
import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st
from pydicom import Dataset, FileMetaDataset, uid
from pydicom.filebase import DicomBytesIO
from pydicom.filewriter import write_dataset

from inference.dicom.header import read_header
from inference.dicom.instance import open_instance
from tests.imaging.phantom import encode, study

REAL = (
    "body-pet-sarcoma chest-pet-ct-lung suv-reference-objects mr-sarcoma mr-contours mr-vendors "
    "radiomics-reference"
)
PRIVATE_SEQUENCE = 0x00091001
WORDS = st.text("abcXYZ 019-é王", max_size=12).map(str.strip)
DECIMALS = st.integers(-(10**6), 10**6).map(lambda n: n / 100)
VALUES = {
    "StudyDescription": WORDS,
    "CodeValue": WORDS,
    "PatientName": WORDS,
    "StudyDate": st.dates().map(lambda day: day.isoformat().replace("-", "")),
    "ReferencedSOPInstanceUID": st.integers(1, 10**9).map(lambda n: f"1.2.{n}"),
    "SeriesNumber": st.integers(-(2**31), 2**31 - 1),
    "ImagePositionPatient": st.lists(DECIMALS, max_size=3),
    "Rows": st.integers(0, 65535),
    "DimensionIndexValues": st.lists(st.integers(0, 2**32 - 1), max_size=3),
    "RecommendedDisplayFrameRateInFloat": st.floats(-1e6, 1e6, width=32),
    "DiffusionBValue": st.floats(-1e6, 1e6),
    "EncapsulatedDocument": st.binary(max_size=8).map(lambda data: data * 2),
}


def assert_agrees(elements, dataset):
    assert set(elements.spans) == set(dataset.keys())
    for element in dataset:
        tag, value = int(element.tag), element.value
        if element.is_empty or (element.is_private and element.VR != "SQ"):
            continue
        values = list(value) if element.VM > 1 else [value]
        if element.VR == "SQ":
            for ours, theirs in zip(elements.items(tag), value, strict=True):
                assert_agrees(ours, theirs)
        elif element.VR in ("DS", "IS", "US", "UL", "FL", "FD") and element.VM < 100:
            assert list(elements.numbers(tag)) == [float(one) for one in values]
        elif element.VR in ("UI", "LO", "SH", "PN", "DA", "TM", "DT") and element.VM == 1:
            assert elements.text(tag) == str(value).strip()


def assert_read_alike(data):
    expected = pydicom.dcmread(BytesIO(data), stop_before_pixels=True)
    assert_agrees(open_instance(data).elements, expected)


@st.composite
def datasets(draw, depth=0):
    made = Dataset()
    for keyword in draw(st.lists(st.sampled_from(list(VALUES)), max_size=5)):
        setattr(made, keyword, draw(VALUES[keyword]))
    made.is_undefined_length_sequence_item = draw(st.booleans())
    tags = st.sampled_from([0x00081140, PRIVATE_SEQUENCE, 0x0040A730])
    for tag in draw(st.lists(tags, max_size=2 if depth < 3 else 0)):
        made.add_new(tag, "SQ", draw(st.lists(datasets(depth + 1), max_size=2)))
        made[tag].is_undefined_length = draw(st.booleans())
    return made


def as_file(made, syntax):
    made.SpecificCharacterSet = "ISO_IR 192"
    made.SOPClassUID, made.SOPInstanceUID = uid.CTImageStorage, "1.2.3"
    made.file_meta = FileMetaDataset()
    made.file_meta.TransferSyntaxUID = syntax
    return encode(made, syntax)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("archive", REAL.split())
def test_each_real_series_is_read_as_pydicom_reads_it(testdata, archive):
    firsts = {path.parent: path for path in sorted(testdata(archive).rglob("*")) if path.is_file()}
    paths = [path for path in firsts.values() if pydicom.misc.is_dicom(path)]
    assert paths
    for path in paths:
        assert_read_alike(path.read_bytes())


@seed(1)
@settings(max_examples=120)
@given(datasets(), st.sampled_from(uid.UncompressedTransferSyntaxes))
def test_generated_files_are_read_as_pydicom_reads_them(made, syntax):
    assert_read_alike(as_file(made, syntax))


@pytest.mark.filterwarnings("ignore::UserWarning")
@seed(2)
@settings(max_examples=60)
@given(
    items=st.lists(st.tuples(datasets(depth=2), st.booleans(), st.booleans()), max_size=3),
    vr=st.sampled_from([b"SQ", b"UN"]),
)
def test_the_items_of_a_private_sequence_may_have_either_encoding(items, vr):
    data = as_file(Dataset(), uid.ExplicitVRLittleEndian)
    data += struct.pack("<HH2sHl", 0x0009, 0x1001, vr, 0, -1)
    for item, is_implicit, has_length in items:
        body = DicomBytesIO()
        body.is_little_endian, body.is_implicit_VR = True, is_implicit
        length = write_dataset(body, item, parent_encoding="ISO_IR 192")
        data += struct.pack("<HHl", 0xFFFE, 0xE000, length if has_length else -1) + body.getvalue()
        data += b"" if has_length else struct.pack("<HHl", 0xFFFE, 0xE00D, 0)
    data += struct.pack("<HHl", 0xFFFE, 0xE0DD, 0) + struct.pack("<HH2sH", 0x10, 0x20, b"LO", 2)
    assert_read_alike(data + b"42")
    assert open_instance(data + b"42").elements.text("PatientID") == "42"


@pytest.mark.parametrize("start", [b"\1\0", b"\0\0"])
def test_a_deflate_stream_may_start_like_a_tag_below_the_meta_group(start):
    plain, deflated = (
        encode(study()[0], syntax)
        for syntax in (uid.ExplicitVRLittleEndian, uid.DeflatedExplicitVRLittleEndian)
    )
    body = plain[open_instance(plain).body_start :]
    body += bytes(-len(body) % 256)
    # A stored block starts with a flag for the last block, and its length (RFC 1951, 3.2.4).
    stream = start[:1] + struct.pack("<HH", len(body), len(body) ^ 0xFFFF) + body + b"\3\0"
    assert stream.startswith(start) and zlib.decompress(stream, -15) == body
    data = deflated[: open_instance(deflated).body_start] + stream
    assert read_header(data) == read_header(deflated)
