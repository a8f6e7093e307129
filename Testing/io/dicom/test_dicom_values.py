"""What a slice's pixels and texts stand for, whatever tags encode them."""

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from dicom_support import write_series
from pydicom.uid import JPEG2000Lossless, RLELossless
from radiotherapy_support import item
from support import oblique_grid

from gaussiandir.errors import InputError
from gaussiandir.geometry.grid import Volume
from gaussiandir.io.dicom.derived import derived_dataset, read_dataset, write_dataset
from gaussiandir.io.dicom.names import Patient, patients_differ
from gaussiandir.io.dicom.series import open_series
from gaussiandir.io.images.image_files import read_image

GRID = oblique_grid((3, 34, 36))
STORED = np.random.default_rng(0).integers(-20, 100, GRID.shape)
SQUARES = np.arange(100, dtype="<u2") ** 2
NO_RESCALING = {"RescaleSlope": None, "RescaleIntercept": None}


def table(first, entries):
    found = item()
    found.add_new("LUTDescriptor", "SS", [len(entries), first, 16])
    found.add_new("LUTData", "OW", entries.tobytes())
    return [found]


def mapping(**attributes):
    found = item(**attributes)
    found.add_new("RealWorldValueFirstValueMapped", "SS", -20)
    found.add_new("RealWorldValueLastValueMapped", "SS", 99)
    return found


LINEAR = mapping(RealWorldValueSlope=0.25, RealWorldValueIntercept=3.0)
CALIBRATIONS = {
    "inverted": ({"PhotometricInterpretation": "MONOCHROME1"}, STORED),
    "inverted and rescaled": (
        {"PhotometricInterpretation": "MONOCHROME1", "RescaleSlope": 2, "RescaleIntercept": -1024},
        2 * STORED - 1024,
    ),
    "display": (
        {"WindowCenter": 5, "WindowWidth": 9, "VOILUTSequence": table(0, SQUARES), "PresentationLUTShape": "INVERSE"},
        STORED,
    ),
    "falling": ({"RescaleSlope": -1, "RescaleIntercept": 40000}, 40000 - STORED),
    "past 16 bits": ({"RescaleSlope": 1000}, 1000 * STORED),
    "table": (NO_RESCALING | {"ModalityLUTSequence": table(-10, SQUARES)}, (STORED + 10).clip(0, 99) ** 2),
    "dose": ({"Modality": "RTDOSE", "DoseGridScaling": "0.02"}, 0.02 * STORED),
    "real world": ({"RealWorldValueMappingSequence": [LINEAR]}, STORED / 4 + 3),
    "real world beside a rescaling": ({"RealWorldValueMappingSequence": [LINEAR], "RescaleSlope": 2}, 2 * STORED),
}


def series(folder, **tags):
    return write_series(Volume(STORED, GRID), folder, **tags)


def compress(path, syntax):
    dataset = pydicom.dcmread(path)
    if syntax == RLELossless:
        dataset.compress(syntax)
    else:
        writer, other = sitk.ImageFileWriter(), path.with_name("other.dcm")
        writer.SetCompressor("JPEG2000")
        writer.Execute(sitk.GetImageFromArray(dataset.pixel_array), str(other), True, -1)
        dataset.file_meta.TransferSyntaxUID = (encoded := pydicom.dcmread(other)).file_meta.TransferSyntaxUID
        dataset.add(encoded["PixelData"])
        other.unlink()
    assert dataset.file_meta.TransferSyntaxUID == syntax
    dataset.save_as(path)


@pytest.mark.parametrize("syntax", [None, RLELossless, JPEG2000Lossless])
@pytest.mark.parametrize("name", CALIBRATIONS)
def test_calibrations_count_and_display_tags_do_not(tmp_path, name, syntax):
    tags, expected = CALIBRATIONS[name]
    series(tmp_path, **tags)
    for path in sorted(tmp_path.iterdir()) if syntax else ():
        compress(path, syntax)
    np.testing.assert_allclose(read_image(tmp_path, "image").array, expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("tags", "words"),
    [
        ({"ModalityLUTSequence": table(0, SQUARES), "RescaleSlope": 2}, "both"),
        ({"RescaleSlope": 0}, "slope is 0"),
        ({"RealWorldValueMappingSequence": [LINEAR, mapping(RealWorldValueSlope=7.0)]}, "several"),
    ],
)
def test_a_calibration_that_is_unclear_is_refused(tmp_path, tags, words):
    with pytest.raises(InputError, match=f"values are unknown.*{words}"):
        read_image(series(tmp_path, **tags), "image")


def test_bits_above_the_stored_ones_are_no_part_of_a_value(tmp_path):
    write_series(Volume(STORED % 2**12 + 2**14, GRID), tmp_path, BitsStored=12, HighBit=11)
    np.testing.assert_array_equal(read_image(tmp_path, "image").array, STORED)


@pytest.mark.parametrize(
    ("character_set", "name", "description"),
    [
        (["", "ISO 2022 IR 87"], "Yamada^Tarou=山田^太郎=やまだ^たろう", "胸部　造影"),
        (["", "ISO 2022 IR 149"], "Hong^Gildong=洪^吉洞=홍^길동", "흉부"),
        ("GB18030", "Wang^XiaoDong=王^小东", "胸部平扫"),
        ("ISO_IR 144", "Иванов^Пётр", "Лёгкие"),
        ("ISO_IR 126", "Διονυσιος", "Θώρακας"),
        ("ISO_IR 100", "Müller^Jörg", "Größe"),
    ],
)
def test_texts_are_read_and_written_again_in_any_character_set(tmp_path, character_set, name, description):
    folder = series(tmp_path / "a", SpecificCharacterSet=character_set, PatientName=name, SeriesDescription=description)
    series(folder, SeriesDescription="Other")
    found = open_series(f"{folder}#{description}", "image")
    assert (found.patient.name, found.description) == (name, description)
    source = read_dataset(found.files[0], "slice")
    write_dataset(derived_dataset(source, source.SOPClassUID, "CT", description), tmp_path / "new.dcm")
    written = pydicom.dcmread(tmp_path / "new.dcm")
    assert (str(written.PatientName), written.SeriesDescription) == (name, description)


def test_utf_8_is_recognised_where_no_character_set_is_named(tmp_path):
    series(tmp_path, SpecificCharacterSet=None, PatientName="Müller".encode())
    assert open_series(tmp_path, "image").patient.name == "Müller"


@pytest.mark.parametrize(
    ("first", "second", "differ"),
    [
        ("山田^太郎", "山田^花子", True),
        ("Иванов", "Петров", True),
        ("Yamada=山田", "Yamada=山本", True),
        ("Yamada^Tarou=山田^太郎", "YAMADA TAROU", False),
        ("ﾔﾏﾀﾞ^ﾀﾛｳ", "==やまだ^たろう", False),
        ("Müller", "Muller", False),
        ("Müller", "M?ller", False),
    ],
)
def test_names_in_any_script_tell_patients_apart(first, second, differ):
    assert patients_differ(Patient("", first, ""), Patient("", second, "")) == differ
