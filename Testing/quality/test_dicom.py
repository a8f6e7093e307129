"""Reports on DICOM: REG files, structure sets and patients."""

import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from dicom_support import write_series
from report_support import Page, outcomes, shifted_result, skip_the_pictures
from support import oblique_grid
from synthetic import texture

import gaussiandir
from gaussiandir import InputError, quality_report
from gaussiandir.geometry.grid import Volume
from gaussiandir.geometry.transform import Transform
from gaussiandir.io.dicom.derived import write_dataset
from gaussiandir.io.dicom.reg_writer import registration_dataset
from gaussiandir.io.dicom.series import open_series
from gaussiandir.radiotherapy.structures.contour_stack import Structure
from gaussiandir.radiotherapy.structures.rtstruct import write_structure_set

GRID = oblique_grid((16, 30, 34), (3.0, 2.0, 1.8), degrees=(0, 0, 0))
SHIFT = np.array([3.6, -4.0, 3.0])
SECRETS = ("Müller", "MÜLLER", "Roe", "77-1234", "19500607", "Planning", "20200102")


def write_reg(shift, fixed, moving, path):
    matrix = np.eye(4)
    matrix[:3, 3] = shift
    nodes = GRID.lattice((-1, -1, -1), 2, np.array(GRID.shape) // 2 + 2)
    still = Transform(matrix, Volume(np.zeros((*nodes.shape, 3), np.float32), nodes))
    dataset = registration_dataset(still, open_series(fixed, "fixed"), open_series(moving, "moving"), "Test")
    dataset.Manufacturer = dataset.ManufacturerModelName = "Acme"
    write_dataset(dataset, path)
    return path


def write_boxes(centre, names, folder, path):
    corners = np.array([[-9, -10, 0], [9, -10, 0], [9, 10, 0], [-9, 10, 0]])
    outlines = [centre + corners + [0, 0, height] for height in (-4.5, -1.5, 1.5, 4.5)]
    structures = [Structure(number, name, name, outlines=outlines) for number, name in enumerate(names, 1)]
    write_structure_set(structures, open_series(folder, "scan"), path, label="Test", description="Test")
    return changed(path, path, Manufacturer="Acme")


def changed(source, path, **tags):
    dataset = pydicom.dcmread(source)
    dataset.update(tags)
    dataset.save_as(path)
    return path


@pytest.fixture(scope="module")
def case(tmp_path_factory):
    folder, scans, labels = tmp_path_factory.mktemp("dicom"), {}, {}
    for role, name, centre in (("fixed", "Müller^Ann", GRID.centre), ("moving", "Roe^Bob", GRID.centre + SHIFT)):
        tags = {"PatientName": name, "PatientID": "77-1234", "PatientBirthDate": "19500607"}
        volume = Volume(texture(1.4 * (GRID.points() - centre)), GRID)
        scans[role] = write_series(volume, folder / f"{name} CT", SeriesDescription="Planning", **tags)
        names = ["GTV_MÜLLER", f"{role} 77-1234"]
        labels[f"{role}_labels"] = write_boxes(centre, names, scans[role], folder / f"{role}.dcm")
    return SimpleNamespace(scans=scans, labels=labels, reg=write_reg(SHIFT, *scans.values(), folder / "Roe.dcm"))


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    skip_the_pictures(monkeypatch)


def test_a_reg_file_is_judged_by_structure_sets_and_a_swapped_one(case):
    swapped = write_reg(-SHIFT + [0, 1, 0], *reversed(case.scans.values()), Path("back.dcm"))
    measures = quality_report(case.reg, "page.html", swapped=swapped, **case.scans, **case.labels)
    (box,) = measures["structures"]
    assert box["before"]["dice"] == pytest.approx(0.8 * 0.8 * 0.75) and box["after"]["dice"] == 1
    assert measures["inverse_consistency"]["mean"] == pytest.approx(1, abs=1e-3)
    page = Page.at(Path("page.html"))
    assert measures["verdict"] == "doubtful" and "name different patients" in page.text and "Acme" in page.text
    assert box["name"] == "GTV_[withheld]"
    assert not [secret for secret in SECRETS if secret in page.text + json.dumps(measures, ensure_ascii=False)]


def test_identifiers_on_request(case):
    measures = quality_report(case.reg, "page.html", identifiers=True, **case.scans, **case.labels)
    text = Page.at(Path("page.html")).text
    assert all(secret in text for secret in SECRETS) and "Patient's name Müller^Ann Roe^Bob" in text
    assert outcomes(measures)["Inverse consistency"] == "not assessed" and "--swapped" in text


def test_undefined_vectors_are_not_measured(case):
    dataset = pydicom.dcmread(write_reg(-SHIFT + [0, 1, 0], *reversed(case.scans.values()), Path("back.dcm")))
    grid = dataset.DeformableRegistrationSequence[0].DeformableRegistrationGridSequence[0]
    vectors = np.frombuffer(grid.VectorGridData, "<f4").reshape(*grid.GridDimensions[::-1], 3).copy()
    vectors[:, :, :9] = np.nan
    grid.VectorGridData = vectors.tobytes()
    dataset.save_as("back.dcm")
    scans = {"fixed": case.scans["moving"], "moving": case.scans["fixed"]}
    measures = quality_report("back.dcm", "page.html", swapped=case.reg, distrust_map="map.nii", **scans)
    assert any("defines no motion" in warning for warning in measures["warnings"])
    assert measures["inverse_consistency"]["max"] == pytest.approx(1, abs=1e-3)
    assert sitk.GetArrayFromImage(sitk.ReadImage("map.nii"))[:, :, :10].min() >= measures["tolerance"]


def test_a_reg_file_needs_its_scans_and_a_page(case):
    with pytest.raises(InputError, match="`fixed` and `moving`"):
        quality_report(case.reg, "page.html")
    with pytest.raises(InputError, match="without its two scans"):
        quality_report(gaussiandir.load(case.reg), "page.html")
    with pytest.raises(InputError, match="`out`"):
        quality_report(case.reg, **case.scans)


def test_structure_sets_must_belong_to_their_scans(case):
    fixed, moving = case.labels.values()
    with pytest.raises(InputError, match="Swap the two structure sets"):
        quality_report(case.reg, "page.html", **case.scans, fixed_labels=moving, moving_labels=fixed)
    third = write_series(Volume(np.zeros(GRID.shape), GRID), "third")
    foreign = write_boxes(GRID.centre, ["GTV_MÜLLER"], third, Path("foreign.dcm"))
    with pytest.raises(InputError, match="frame of reference"):
        quality_report(case.reg, "page.html", **case.scans, fixed_labels=foreign, moving_labels=moving)


def test_contours_that_we_carried_are_no_evidence(case):
    labels = case.labels | {"fixed_labels": changed(case.labels["fixed_labels"], "c.dcm", Manufacturer="GaussianDIR")}
    measures = quality_report(shifted_result(GRID, GRID, SHIFT), "page.html", **case.scans, **labels)
    patients, carried = measures["warnings"]
    assert measures["verdict"] == "doubtful" and "no independent evidence" in carried and "patients" in patients


def test_another_series_on_the_same_grid_is_refused(case):
    result = shifted_result(GRID, GRID, SHIFT)
    result.report["fixed"]["series"] = open_series(case.scans["fixed"], "fixed").key
    with pytest.raises(InputError, match="fixed series is not the one"):
        quality_report(result, "page.html", fixed=case.scans["moving"])


def test_a_scans_folder_gives_its_structure_set_and_never_its_grey_values(case):
    folders = {}
    for role, scan in case.scans.items():
        folders[f"{role}_labels"] = shutil.copytree(scan, role)
    with pytest.raises(InputError, match="fixed scan itself"):
        quality_report(case.reg, "page.html", **case.scans, **folders)
    for key, path in case.labels.items():
        shutil.copy(path, folders[key])
    (box,) = quality_report(case.reg, "page.html", **case.scans, **folders)["structures"]
    assert box["after"]["dice"] == 1


def test_structures_that_cannot_be_scored_are_named_and_those_of_another_frame_are_not_scored(case):
    labels = {}
    for (role, scan), centre in zip(case.scans.items(), (GRID.centre, GRID.centre + SHIFT), strict=True):
        dataset = pydicom.dcmread(write_boxes(centre, ["PTVMüller", "On PET", "Twisted"], scan, Path(role)))
        dataset.StructureSetROISequence[1].ReferencedFrameOfReferenceUID = "1.2.3"
        dataset.ROIContourSequence[2].ContourSequence[0].ContourData[2] += 4
        dataset.save_as(role)
        labels[f"{role}_labels"] = role
    measures = quality_report(case.reg, "page.html", **case.scans, **labels)
    assert [each["name"] for each in measures["structures"]] == ["PTV[withheld]"]
    text = Page.at(Path("page.html")).text
    assert "On PET is left out, as it is in another frame" in text and "Twisted is left out, as its contours" in text
