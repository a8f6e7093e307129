"""Scripts for Slicer's Python console keep working.

Most runs are cancelled at once: that shows that their arguments are taken, and other tests show what they give.
"""

import inspect
import sys

import pytest
import slicer
from released_study import PHASES, PHOTOGRAPHS, SERIES, VOLUMES

import gaussiandir


def named(name):
    return slicer.mrmlScene.GetFirstNodeByName(name)


def assert_starts(run):
    ended = []
    run.when_done(ended.append)
    assert not run.done and 0 <= run.progress < 1 and isinstance(run.stage, str)
    run.cancel()
    with pytest.raises(gaussiandir.Cancelled):
        run.wait()
    assert ended == [run] and run.done and run.result is None and isinstance(run.error, gaussiandir.Cancelled)


def test_the_methods_that_wait_take_their_arguments(logics):
    calls = [
        (logics.gaussian.register, "fixed moving"),
        (logics.gaussian.refine, "fixed_guidance moving_guidance"),
        (logics.dense.register, "fixed moving"),
        (logics.dense.train, "volumes out"),
        (logics.dense.open, "folder"),
        (logics.retina.register, "fixed moving"),
        (logics.retina.load_photograph, "path role"),
        (logics.retina.load_phantom, ""),
        (logics.gaussian.load_phantom, ""),
        (logics.gaussian.carry_to_fixed, "node"),
    ]
    for method, arguments in calls:
        assert list(inspect.signature(method).bind(*arguments.split()).arguments) == arguments.split()


def test_packages_are_asked_for_by_these_names(logics):
    from gaussiandir.scene.dependencies import ensure_installed

    ensure_installed()
    for extra in ("dense", "workflows", "retina", "retina-networks", "retina-diffusion"):
        ensure_installed(ask=False, extra=extra)


def test_the_gaussian_logic(reopened, study):
    logic, result = reopened.gaussian, reopened.gaussian.result
    mask, landmarks = named("Mask"), {"fixed_points": named("A landmarks"), "moving_points": named("B landmarks")}
    guidance = {f"{role}_guidance": named(f"{role} guidance") for role in ("fixed", "moving")}
    segments = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSegmentationNode")
    slicer.modules.segmentations.logic().ImportLabelmapToSegmentationNode(mask, segments)
    segment = segments.GetSegmentation().GetNthSegmentID(0)
    masks = {"fixed_mask": segments, "fixed_segment": segment, "moving_mask": segments, "moving_segment": segment}
    options = {"preset": "lung-ct", "settings": {"seed": 1}, "steps": 400, "outputs": ["warped", "jacobian"]}
    start = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLLinearTransformNode")

    assert_starts(logic.start(result.fixed, result.moving, initial_transform=start, **masks, **guidance, **options))
    assert_starts(logic.start(fixed=result.fixed, moving=result.moving, transform="rigid", subjects="same"))
    assert_starts(logic.start_refining(**guidance, steps=100))
    labels = {"fixed_labels": mask, "moving_labels": study / VOLUMES[1].labels}
    options = {"swapped": study / "inverse", "repeats": False, "identifiers": True, "overwrite": True}
    assert_starts(logic.start_report(out=study / "page.html", **landmarks, **labels, **options))
    with pytest.raises(gaussiandir.InputError):
        logic.start(result.fixed, result.moving, stepz=400)

    assert logic.carry_to_fixed(mask, use_failed=True).IsA("vtkMRMLLabelMapVolumeNode")
    for mode in ("before", "after", "overlay", "checkerboard", "difference"):
        logic.displays.compare(mode=mode)
    logic.displays.set_control_points(visible=False)
    logic.displays.set_field_arrows(visible=True, density=12, scale=2, anchors=landmarks["fixed_points"])
    logic.displays.set_landmark_errors(visible=True, **landmarks)
    logic.displays.set_intensity_error(visible=True)
    logic.displays.jump_to_landmark(row=0)
    logic.presets.save("Quick lungs", logic.presets.load("lung-ct").updated({"steps": 400}))
    logic.select(preset="Quick lungs")


def test_the_dense_logic(logics, study, recorded):
    logic, paths = logics.dense, [study / scan.image for scan in VOLUMES]
    shared = {"voxel_size": "20,20,25", "memory": "3GiB", "overwrite": True, "settings": {"seed": 1}}
    model = study / "model.safetensors"
    cluster = dict.fromkeys(("scheduler", "tls_ca_file", "tls_cert", "tls_key"))
    options = {"model": model, "outputs": ["jacobian"], "prealign": "affine", **cluster}
    assert_starts(logic.start(*paths, out=study / "new", **options, **shared))
    assert_starts(logic.start_training(paths, out=study / "new.safetensors", fine_tune="dense", minutes=30, **shared))
    assert_starts(logic.start_opening(study / "dense"))

    result = logic.open(study / "large")
    assert result.is_reduced and result.report["status"] == "ok" and result.fixed is not None
    expected = recorded["results"]["large"]["warped"]["sums"][0]
    assert abs(slicer.util.arrayFromVolume(result.warped)).sum(dtype=float) == pytest.approx(expected, rel=0.02)
    logic.displays.compare("difference")


def test_the_retinal_logic(logics, study):
    logic = logics.retina
    first, second = map(logic.load_photograph, (study / scan.image for scan in PHOTOGRAPHS), ("fixed", "moving"))
    options = {"method": "gaussian", "model": None, "matcher": None, "overwrite": True, "seed": 1}
    result = logic.register(first, second, out=study / "retina", **options)
    assert gaussiandir.load("retina").report["seed"] == 1
    assert result.transform.GetAttribute("GaussianDIR.Retina.FormatVersion") == "1"
    assert result.transform.GetNodeReference("GaussianDIR.Matches").GetNumberOfRows() == result.report["matches"]
    assert_starts(logic.start(first, second, **options))


@pytest.mark.filterwarnings("ignore:7% of the integral dose")
def test_the_workflows_logic(reopened, study):
    logic, export = reopened.workflows, study / "export"
    series = logic.start_listing(fixed=export, moving=export).wait().report["fixed"]
    fixed, moving = (each["source"] for each in sorted(series, key=lambda each: each["description"]))
    file = sys.modules["DIRWorkflowsModule"].RegFile(study / "plan/dicom/registration.dcm", fixed, moving)
    carrying = {"structures": export / "RS.dcm", "to": "fixed", "overwrite": True, "use_failed": True}

    dose = logic.start_dose(doses=export / "RD.dcm", out=study / "dose", registration=file, **carrying).wait()
    assert {"dose", "chart", "histograms", "figures"} <= set(dose.nodes) and dose.report["histograms"]
    assert_starts(logic.start_loading(fixed=fixed, moving=moving))
    assert_starts(logic.start(fixed=study / SERIES[0].image, moving=moving, preset="Quick", effort="fast"))
    assert_starts(logic.start_export(out=study / "dicom", registration=logic.result, overwrite=True, use_failed=True))
    assert_starts(logic.start_contours(out=study / "contours", only=["Tumour"], **carrying))
    assert_starts(logic.start_report(study / "reg.html", registration=file))
    phases, given = [study / scan.image for scan in PHASES], PHASES[0]
    options = {"reference": "phase0", "contours": study / given.labels, "points": study / given.points, "closed": False}
    assert_starts(logic.start_sequence(phases=phases, out=study / "breathing", preset="Quick", **options))
    assert_starts(logic.start_cohort(manifest=study / "pairs.csv", out=study / "pairs", preset="lung-ct", workers=0))
