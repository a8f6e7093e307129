"""Write study.tar.xz and recorded.json with the released code, from generated images.

Two fields have a fixed number of nodes, and would take 6 MB. They are sampled more coarsely, which changes no format.

mkdir /tmp/release && git archive 4201bb5 | tar -x -C /tmp/release
sed -i 's/^_NODES_ACROSS = 200/_NODES_ACROSS = 50/' /tmp/release/src/gaussiandir/retina/field.py
sed -i 's/^_FIELD_SAMPLES = 56/_FIELD_SAMPLES = 8/' /tmp/release/src/gaussiandir/scene/displays/field_arrows.py
PYTHONPATH=/tmp/release/src:/tmp/release/Testing python Testing/released/make_study.py
"""

import contextlib
import json
import shutil
import sys
import tarfile
from pathlib import Path

import numpy as np
import SimpleITK as sitk
import slicer_runtime
from dicom_support import write_series
from gaussiandir.cli.main import main as command
from gaussiandir.io.conversion import volume_of
from gaussiandir.retina.phantom import phantom_pair
from PIL import Image
from radiotherapy_support import sphere, write_rtdose, write_rtstruct
from released_study import (
    ARCHIVE,
    MADE_IN,
    PHASES,
    PHOTOGRAPHS,
    RECORDED,
    RESULTS,
    SERIES,
    SLICES,
    VOLUMES,
    evidence,
    figures,
    measures,
    points_of,
)
from sequence_support import Breathing, plane_grid
from support import oblique_grid
from synthetic import KnownPair, rigid

import gaussiandir

RELEASE = Path(gaussiandir.__file__).parents[2]
# A coarse field keeps the files small.
QUICK = {"steps": 120, "coarse_steps": 40, "batch_size": 2048, "field_spacing": 10.0}
LANDMARKS = 6


def write_scan(scan, image, points, threshold=600):
    sitk.WriteImage(image, scan.image, useCompression=True)
    grey = sitk.VectorIndexSelectionCast(image, 1) if image.GetNumberOfComponentsPerPixel() > 1 else image
    sitk.WriteImage((sitk.Median(grey) > threshold) * 3, scan.labels, useCompression=True)
    columns = "xyz"[: image.GetDimension()]
    np.savetxt(scan.points, points[:LANDMARKS, : len(columns)], "%.4f", ",", header=",".join(columns), comments="")


def write_scans():
    Path("scans").mkdir()
    grids = oblique_grid((24, 26, 28), (3.2, 2.9, 2.8)), oblique_grid((26, 28, 24), (3.0, 2.8, 3.4), (-8, 12, 3))
    solid = KnownPair(*grids, rigid((3, -4, 5), (3, -2, 2)), bend=2.0)
    for scans, pair in ((VOLUMES, solid), (SLICES, KnownPair(plane_grid(), plane_grid(), rigid(shift=(2, -1, 0))))):
        write_scan(scans[0], sitk.Cast(pair.fixed, sitk.sitkInt16), pair.points)
        write_scan(scans[1], sitk.Cast(pair.moving, sitk.sitkInt16), pair.fixed_to_moving(pair.points))
    for role, points in (("fixed", solid.points[-2:]), ("moving", solid.fixed_to_moving(solid.points[-2:]) + 1)):
        np.savetxt(f"scans/{role}-guidance.csv", points, "%.4f", ",", header="x,y,z", comments="")

    breathing = Breathing(grids[0], (0.0, 1.0, 0.5))
    for phase, scan in enumerate(PHASES):
        write_scan(scan, breathing.images[phase], breathing.carried(breathing.points, 0, phase))

    eye = phantom_pair(seed=1, size=288)
    for scan, pixels, points in zip(
        PHOTOGRAPHS, (eye.fixed, eye.moving), (eye.fixed_points, eye.moving_points), strict=True
    ):
        write_scan(scan, sitk.GetImageFromArray(pixels // 4 * 4, isVector=True), points, threshold=70)

    for series, volume, description in zip(SERIES, VOLUMES, ("Planning", "Week 3"), strict=True):
        write_series(volume_of(sitk.ReadImage(volume.image)), series.image, SeriesDescription=description)
    centre = grids[1].centre + np.array([5, -3, 2])
    write_rtstruct("export/RS.dcm", SERIES[1].image, {"Tumour": sphere(grids[1], centre, 12, vertices=24)})
    write_rtdose(
        "export/RD.dcm", SERIES[1].image, grids[1], lambda at: 60 * np.exp(-((at - centre) ** 2).sum(-1) / 800), bits=16
    )

    Path("quick.toml").write_text("format_version = 1\n" + "".join(f"{key} = {QUICK[key]}\n" for key in QUICK))
    for file, name, (fixed, moving) in (("pairs.csv", "first", VOLUMES), ("eyes.csv", "eye", PHOTOGRAPHS)):
        row = name, fixed.image, moving.image, fixed.points, moving.points
        Path(file).write_text(f"name,fixed,moving,fixed_points,moving_points\n{','.join(row)}\n")


def write_results():
    fixed, moving = (scan.image for scan in VOLUMES)
    quick, phases = "--settings quick.toml", " ".join(scan.image for scan in PHASES)
    network = "--model model.safetensors --prealign affine"
    guidance = "--fixed-guidance scans/fixed-guidance.csv --moving-guidance scans/moving-guidance.csv"
    for line in (
        f"register {fixed} {moving} {quick} --out gaussian",
        f"register {SLICES[0].image} {SLICES[1].image} {quick} --out plane",
        "report plane --no-repeats",
        f"register {fixed} {moving} --refine gaussian {guidance} --out refined",
        f"register {SERIES[0].image} {SERIES[1].image} {quick} --dicom --out plan",
        "contours plan export/RS.dcm --out contours",
        "dose plan export/RD.dcm --structures export/RS.dcm --out dose",
        f"sequence {phases} {quick} --contours {PHASES[0].labels} --points {PHASES[0].points} --out sequence",
        f"cohort pairs.csv {quick} --workers 0 --out cohort",
        f"retina register {PHOTOGRAPHS[0].image} {PHOTOGRAPHS[1].image} --out retina",
        "retina benchmark eyes.csv --method gaussian --out benchmark",
        f"dense train {fixed} --fine-tune --steps 2 --patch 24 --batch-size 1 --prealign none --out model.safetensors",
        f"dense register {fixed} {moving} {network} --out dense",
        f"dense register {fixed} {moving} {network} --storage ome-zarr --out large",
        f"dense validate {fixed} --warp 1 --prealign none --out validation",
    ):
        assert command(line.split()) == 0, line
    gaussiandir.register(fixed, moving, **QUICK).inverse().save("inverse")


def quality(name):
    found = gaussiandir.quality_report(name, "page.html", repeats=False, **evidence(*RESULTS[name]))
    Path("page.html").unlink()
    return {"keys": list(found), "verdict": found["verdict"], "values": [each["value"] for each in found["checks"]]}


def write_scene():
    """With a result of each module, a refinement, choices in all four panels, and every display."""
    desktop = slicer_runtime.boot()
    desktop.start()
    import slicer
    from gaussiandir.scene.jobs.choices import JobChoices

    for script in (RELEASE / "BatchModules").glob("*.py"):
        desktop.load_cli(script)
    names = "GaussianDIRModule", "DenseDeformModule", "RetinaRegModule", "DIRWorkflowsModule"
    for name in names:
        desktop.load_module(RELEASE / name / f"{name}.py")
    gaussian, dense, retina, workflows = (getattr(sys.modules[name], f"{name}Logic")() for name in names)

    def add_points(name, lps):
        node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLMarkupsFiducialNode", name)
        ras = np.pad(lps, [(0, 0), (0, 3 - lps.shape[1])]) * [-1, -1, 1]
        slicer.util.updateMarkupsControlPointsFromArray(node, ras)
        return node

    preset = gaussian.presets.save("Quick", gaussiandir.Settings().updated(QUICK))
    shutil.copytree(preset.parent, "presets")

    sources = [f"{MADE_IN}/{series.image}" for series in SERIES]
    planned = workflows.start(*sources, preset="Quick").wait()
    fixed, moving = planned.fixed, planned.moving
    planned.transform.SetName("Plan")
    workflows.start_contours("export/RS.dcm", "carried").wait()
    shutil.rmtree("carried")
    landmarks = [add_points(f"{role} landmarks", points_of(scan)) for role, scan in zip("AB", VOLUMES, strict=True)]
    JobChoices.change(
        workflows.getParameterNode(),
        **{"fixed_folder": sources[0], "moving_folder": sources[1], "preset": "Quick", "repeats": False},
        **{"fixed_points": landmarks[0], "moving_points": landmarks[1], "out": f"{MADE_IN}/exported", "to": "fixed"},
        **{"structures": f"{MADE_IN}/export/RS.dcm", "dose": f"{MADE_IN}/export/RD.dcm", "dose_weight": "0.75"},
        **{"phases": f"{MADE_IN}/4dct", "closed": False, "sequence_out": f"{MADE_IN}/breathing"},
        **{"manifest": f"{MADE_IN}/pairs.csv", "cohort_out": f"{MADE_IN}/cohort", "cohort_preset": "lung-ct"},
    )

    # Opened and not registered again, so that the archive holds its field once.
    opened, model = dense.open("dense"), f"{MADE_IN}/model.safetensors"
    dense.select(fixed=opened.fixed, moving=opened.moving, model=model, memory="3GiB", settings={"prealign": "affine"})
    dense.select_training(volumes=(fixed,), out=f"{MADE_IN}/tuned.safetensors", fine_tune="dense", memory="2GiB")
    dense.displays.compare("difference")

    photographs = [retina.load_photograph(PHOTOGRAPHS[n].image, role) for n, role in enumerate(("fixed", "moving"))]
    retina.register(*photographs, seed=5)
    retina.displays.set_matches(True)

    mask = slicer.util.loadLabelVolume(VOLUMES[0].labels, {"name": "Mask", "show": False})
    first = gaussian.register(
        fixed, moving, preset="Quick", seed=7, fixed_mask=mask, outputs=["warped", "jacobian", "magnitude"]
    )
    guidance = [
        add_points(f"{role} guidance", np.loadtxt(f"scans/{role}-guidance.csv", delimiter=",", skiprows=1))
        for role in ("fixed", "moving")
    ]
    gaussian.select(outputs=("warped",))
    refined = gaussian.refine(*guidance)
    gaussian.result = first
    gaussian.displays.set_control_points(True)
    gaussian.displays.set_field_arrows(True, density=5, scale=2)
    gaussian.displays.set_landmark_errors(True, *landmarks)
    gaussian.displays.compare("checkerboard")

    def described(result, scan):
        lps = points_of(scan)
        ras = np.pad(lps, [(0, 0), (0, 3 - lps.shape[1])]) * [-1, -1, 1]
        transform = result.transform.GetTransformFromParent()
        roles = "fixed", "moving", "warped", "jacobian", "magnitude", "gaussians"
        return {
            "name": result.transform.GetName(),
            "nodes": {role: getattr(result, role) and getattr(result, role).GetName() for role in roles},
            "points": ras.tolist(),
            "moved": [transform.TransformPoint(point) for point in ras],
            "warped_sum": float(slicer.util.arrayFromVolume(result.warped).sum(dtype=float)),
        }

    recorded = {
        "results": {
            name: described(logic.result, (PHOTOGRAPHS if logic is retina else VOLUMES)[0])
            for name, logic in zip(names, (gaussian, dense, retina, workflows), strict=True)
        },
        "refined": described(refined, VOLUMES[0]),
        "landmark_errors": [row.error for row in gaussian.displays.landmark_rows()],
    }
    assert slicer.util.saveScene(f"{MADE_IN}/scene.mrb", {})
    desktop.stop()
    return recorded


def shrink_large_pictures():
    """They would double the archive, and later commands only copy or delete them."""
    for path in Path().rglob("*.png"):
        if path.stat().st_size > 70_000 and path.parent.name != "scans" and path.name != "warped.png":
            with Image.open(path) as picture:
                picture.thumbnail((48, 48))
                picture.save(path)


def anonymous(member):
    member.uid = member.gid = member.mtime = 0
    member.uname = member.gname = ""
    return member


def main():
    Path(MADE_IN).mkdir()
    with contextlib.chdir(MADE_IN):
        write_scans()
        write_results()
        registration = gaussiandir.load("plan/dicom/registration.dcm", fixed=SERIES[0].image, moving=SERIES[1].image)
        recorded = {
            "results": {name: measures(name) for name in RESULTS},
            "quality": {name: quality(name) for name in RESULTS},
            "registration.dcm": registration.fixed_to_moving(points_of(SERIES[0])).tolist(),
            "dose": figures(sitk.ReadImage("dose/dose.nrrd")),
            "scene": write_scene(),
        }
        shrink_large_pictures()
    RECORDED.write_text(json.dumps(recorded) + "\n")
    with tarfile.open(ARCHIVE, "w:xz", preset=9) as archive:
        archive.add(MADE_IN, ".", filter=anonymous)
    # Left in place, it would serve the stored paths to tests that must do without them.
    shutil.rmtree(MADE_IN)


if __name__ == "__main__":
    main()
