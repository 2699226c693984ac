"""What the headers say of the sequence, the scanner, the patient, and of images that should be there."""

import pytest
from makers import small_scan
from studies import flat, saved, series_each, slices_of, tagged, with_private

from ConformalSegLib import read_scan

SLICES = slices_of(small_scan((6, 2, 21, 17)))
IMAGES = flat(SLICES)
PHILIPS = "Philips Imaging DD 001"
CINES = {
    "Siemens": {
        "ImageType": ["ORIGINAL", "PRIMARY", "M", "RETRO", "NORM", "DIS2D"],
        "ScanningSequence": "GR",
        "SequenceVariant": ["SK", "SS"],
        "ScanOptions": "CT",
        "SeriesDescription": "tf2d15_retro_iPAT_SAX post perfusion",
        "ContrastBolusAgent": "Gadovist",
    },
    "Philips": {"ImageType": ["ORIGINAL", "PRIMARY", "M_FFE", "M", "FFE"], "SeriesDescription": "sBTFE_BH flow comp"},
    "GE": {"ScanOptions": ["FAST_GEMS", "CG"], "InversionTime": 0, "SeriesDescription": "", "ProtocolName": "LGE/PERF"},
    "Canon": {"ScanningSequence": "GR", "InversionTime": "", "SeriesDescription": "eje corto de VI"},
    "enhanced": {"InversionRecovery": "NO", "Tagging": "NONE", "EchoPulseSequence": "GRADIENT"},
}


def read(tmp_path, images, **options):
    return read_scan(saved(tmp_path, images, **options))


@pytest.mark.parametrize("vendor", CINES)
def test_an_ordinary_cine_has_no_other_contrast(tmp_path, vendor):
    images = with_private(tagged(IMAGES, **CINES[vendor]), PHILIPS, 0x2001, 0x1C, "CS", "NO")
    assert read(tmp_path, images).acquisition.contrast is None


@pytest.mark.parametrize(
    ("tags", "contrast"),
    [
        ({"ScanningSequence": ["GR", "IR"]}, "inversion recovery"),
        ({"InversionTime": 110}, "inversion or saturation recovery"),
        ({"SaturationRecovery": "YES"}, "perfusion"),
        ({"TriggerTime": lambda index: 9000 * (index % 6)}, "perfusion"),
        ({"TriggerTime": 300, "AcquisitionTime": lambda index: f"1015{10 + index % 6}"}, "perfusion"),
        ({"TriggerTime": None, "AcquisitionTime": lambda index: f"1015{index % 6}0"}, "perfusion"),
        ({"Tagging": "GRID"}, "tagging"),
        ({"SeriesDescription": "cine_tagging_3sl"}, "tagging"),
        ({"ScanOptions": ["CT", "DB"]}, "black blood"),
        ({"ImageType": ["DERIVED", "PRIMARY", "T1 MAP"]}, "parameter map"),
        ({"SeriesDescription": "T2Map_TrueFISP"}, "parameter map"),
        ({"ImageType": ["ORIGINAL", "PRIMARY", "M_PCA", "M", "PCA"]}, "phase contrast"),
        ({"ScanningSequence": "SE"}, "spin echo"),
    ],
)
def test_a_sequence_that_is_no_cine_is_named(tmp_path, tags, contrast):
    assert read(tmp_path, tagged(IMAGES, **tags)).acquisition.contrast == contrast


def test_a_private_attribute_is_read_without_its_type_and_only_from_its_maker(tmp_path):
    for creator, contrast in ((PHILIPS, "inversion recovery"), ("another", None)):
        images = with_private(IMAGES, creator, 0x2001, 0x1C, "CS", "INV")
        for image in images:
            image.file_meta.TransferSyntaxUID = "1.2.840.10008.1.2"
        assert read(tmp_path / creator, images).acquisition.contrast == contrast


def test_scanners_and_studies_are_told_apart_without_their_numbers(tmp_path):
    scanner = {"Manufacturer": "Maker", "ManufacturerModelName": "Model", "MagneticFieldStrength": 15000}
    first, same, other = (
        read(tmp_path / name, tagged(IMAGES, **scanner, DeviceSerialNumber=serial, StudyInstanceUID=uid)).acquisition
        for name, serial, uid in (("a", "S-101", "1.5"), ("b", "S-101", "1.5"), ("c", "S-102", "1.6"))
    )
    assert first == same
    assert first.scanner == other.scanner == "Maker Model, 1.5 T"
    assert first.scanner_sha256 != other.scanner_sha256
    assert first.study_sha256 != other.study_sha256
    assert "S-101" not in repr(first)


@pytest.mark.filterwarnings("ignore:Invalid value")
@pytest.mark.parametrize(
    ("tags", "expected"),
    [
        (
            {"PatientSex": "F", "PatientAge": "054Y", "HeartRate": 65, "StudyDate": "20240331"},
            ("F", 54, 65, "2024-03-31"),
        ),
        (
            {"PatientBirthDate": "19740331", "NominalInterval": 800, "StudyDate": "20240331"},
            (None, 50, 75, "2024-03-31"),
        ),
        ({"PatientSex": "O", "PatientAge": "018M", "StudyDate": "20120000"}, (None, 1.5, None, None)),
        ({"PatientAge": "000Y", "PatientBirthDate": "19000101", "HeartRate": 0}, (None, None, None, None)),
    ],
)
def test_sex_age_heart_rate_and_date_are_known_unless_they_are_placeholders(tmp_path, tags, expected):
    scan = read(tmp_path, tagged(IMAGES, **tags))
    assert (scan.sex, scan.age_years, scan.heart_rate_bpm, scan.study_date) == expected


@pytest.mark.parametrize(
    ("images", "fault"),
    [
        (tagged(IMAGES, ImagesInAcquisition=24), "promise 24 images, but 12 are there"),
        (with_private(IMAGES, PHILIPS, 0x2001, 0x18, "SL", 4), "promise 4 slices, but 2 are there"),
        (flat(frames[:2] for frames in SLICES), "promise 6 frames, but 2 are there"),
        (tagged([frames[0] for frames in SLICES], ImagesInAcquisition=24), "promise 24 images"),
    ],
)
def test_images_that_the_headers_promise_and_the_files_lack_are_a_fault(tmp_path, images, fault):
    assert fault in read(tmp_path, images).faults[0]


@pytest.mark.parametrize(
    "images",
    [IMAGES, flat(series_each(SLICES)), [frames[3] for frames in SLICES]],
    ids=["one series", "a series a slice", "one frame alone"],
)
def test_a_whole_stack_keeps_its_headers_promise(tmp_path, images):
    assert read(tmp_path, tagged(images, ImagesInAcquisition=12)).faults == ()


def test_frames_that_every_slice_has_lost_show_in_the_times(tmp_path):
    slices = [tagged(frames, CardiacNumberOfImages=None) for frames in slices_of(small_scan((8, 2, 21, 17)))]
    assert read(tmp_path / "whole", flat(slices)).faults == ()
    assert "after frame 3" in read(tmp_path / "gap", flat(frames[:3] + frames[4:] for frames in slices)).faults[0]


@pytest.mark.parametrize(
    ("person", "description", "shown"),
    [
        ("Doe-Smith_Jane", "SAX Jane Doe", "SAX * *"),
        ("Doe^Jane", "JaneDoe sax 19600131", "** sax *"),
        ("Li^Ax", "SAX slices MRN123456", "SAX slices MRN*"),
    ],
)
def test_a_series_is_named_without_its_patient_however_that_was_typed(tmp_path, person, description, shown):
    images = tagged(IMAGES, PatientName=person, PatientID="00123456", PatientBirthDate="19600131")
    added = tagged(images[6:], SeriesNumber=2, SeriesInstanceUID="1.2.3.2", SeriesDescription=description)
    assert f"series 2 {shown!r}" in read(tmp_path, images[:6] + added).notes[0]
