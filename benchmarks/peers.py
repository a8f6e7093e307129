"""Other registration programs. Each gives its transform, and the seconds that its own run took.

Finding the lungs for them and converting their output are not timed.
"""

import shutil
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from scipy import ndimage


@dataclass(frozen=True)
class Job:
    fixed: Path
    moving: Path
    scratch: Path
    threads: int
    lungs: bool  # give the peer a lung mask, and its settings for lungs
    affine: bool  # the images do not start aligned
    after_run: Callable[[], object] = lambda: None  # greedy and elastix call it before their output is converted
    rigid: bool = False  # greedy's linear stage is
    two_contrasts: bool = False  # greedy uses mutual information


Outcome = tuple[sitk.Transform, float]


def _seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def _field(path: Path) -> sitk.Transform:
    return sitk.DisplacementFieldTransform(sitk.ReadImage(path, sitk.sitkVectorFloat64))


def _lung_mask(job: Job) -> Path:
    """By a plain threshold, so that the peers owe nothing to our own code."""
    ct = sitk.ReadImage(job.fixed)
    tissue = sitk.GetArrayFromImage(ct) >= -400
    pockets, _ = ndimage.label([ndimage.binary_fill_holes(section) ^ section for section in tissue])
    sizes = np.bincount(pockets.ravel())[1:]
    lungs = np.isin(pockets, 1 + np.flatnonzero(sizes > sizes.max() / 5))
    mask = sitk.GetImageFromArray(ndimage.binary_closing(lungs, iterations=3).astype(np.uint8))
    mask.CopyInformation(ct)
    sitk.WriteImage(mask, job.scratch / "lungs.nii")
    return job.scratch / "lungs.nii"


def greedy(job: Job) -> Outcome:
    from picsl_greedy import Greedy3D

    field, matrix, seconds = job.scratch / "field.nii", job.scratch / "affine.mat", 0.0
    fixed, moving, levels = job.fixed, job.moving, "100x100x50x20"
    size = sitk.ReadImage(fixed).GetSize()
    if size[2] < 32 or max(size) < 64:  # its pyramid needs four slices at every level
        levels = "100x100x50"
    if size[2] < 32:
        fixed, moving = job.scratch / "fixed.nii", job.scratch / "moving.nii"
        for source, padded in ((job.fixed, fixed), (job.moving, moving)):
            sitk.WriteImage(sitk.ZeroFluxNeumannPad(sitk.ReadImage(source), (0, 0, 5), (0, 0, 5)), padded)
    metric, freedom = "NMI" if job.two_contrasts else "NCC 2x2x2", 6 if job.rigid else 12
    shared = f'-V 0 -threads {job.threads} -m {metric} -i "{fixed}" "{moving}"'
    if job.lungs:
        shared += f' -gm "{_lung_mask(job)}"'
    if job.affine:
        linear = f'{shared} -a -dof {freedom} -ia-image-centers -n 100x50x10 -o "{matrix}"'
        seconds = _seconds(lambda: Greedy3D().execute(linear))
        shared += f' -it "{matrix}"'
    seconds += _seconds(lambda: Greedy3D().execute(f'{shared} -n {levels} -o "{field}"'))
    job.after_run()
    if job.affine:
        Greedy3D().execute(f'-V 0 -rf "{fixed}" -r "{field}" "{matrix}" -rc "{field}"')
    return _field(field), seconds


def elastix(job: Job) -> Outcome:
    import itk

    fixed, moving = itk.imread(job.fixed, itk.F), itk.imread(job.moving, itk.F)
    stages, options = itk.ParameterObject.New(), {}
    quiet = {"WriteResultImage": ["false"]}
    if job.affine or not job.lungs:
        start = "CenterOfGravity" if job.affine else "Origins"
        centred = {"AutomaticTransformInitialization": ["true"], "AutomaticTransformInitializationMethod": [start]}
        stages.AddParameterMap(dict(stages.GetDefaultParameterMap("affine")) | quiet | centred)
    if job.lungs:
        options["fixed_mask"] = itk.imread(_lung_mask(job), itk.UC)
        spline = dict(stages.GetDefaultParameterMap("bspline", 5, 10.0)) | {
            "Metric": ["AdvancedNormalizedCorrelation", "TransformBendingEnergyPenalty"],
            "Metric1Weight": ["0.05"],
            "MaximumNumberOfIterations": ["1000"],
            "ImageSampler": ["RandomSparseMask"],
            "ErodeMask": ["false"],
            "GridSpacingSchedule": list("88421"),
            "ImagePyramidSchedule": list("888444222111111"),
        }
    else:
        spline = dict(stages.GetDefaultParameterMap("bspline", 4, 8.0 * min(fixed.GetSpacing())))
    stages.AddParameterMap(spline | quiet)
    method = itk.ElastixRegistrationMethod.New(fixed, moving, parameter_object=stages, **options)
    seconds = _seconds(method.Update)
    job.after_run()
    field = itk.transformix_deformation_field(
        moving, method.GetTransformParameterObject(), output_directory=str(job.scratch)
    )
    itk.imwrite(field, job.scratch / "field.mha")
    return _field(job.scratch / "field.mha"), seconds


def ants(job: Job) -> Outcome:
    import ants

    fixed, moving = ants.image_read(str(job.fixed)), ants.image_read(str(job.moving))
    start = time.perf_counter()
    field, matrix = ants.registration(fixed, moving, "SyN", outprefix=str(job.scratch / "ants"))["fwdtransforms"]
    seconds = time.perf_counter() - start
    return sitk.CompositeTransform([sitk.ReadTransform(matrix), _field(field)]), seconds


def plastimatch(job: Job) -> Outcome:
    field, script = job.scratch / "field.mha", job.scratch / "plastimatch.txt"
    lines = ["[GLOBAL]", f"fixed={job.fixed}", f"moving={job.moving}", f"vf_out={field}"]
    if job.lungs:
        lines.append(f"fixed_roi={_lung_mask(job)}")
    if job.affine:
        lines += ["[STAGE]", "xform=align_center", "[STAGE]", "xform=affine", "optim=rsg", "res=4 4 4"]
    for knots, shrink in ((80, 4), (40, 2), (20, 1)):
        lines += ["[STAGE]", "xform=bspline", "impl=plastimatch", "threading=openmp", "max_its=30"]
        lines += ["regularization_lambda=0.1", f"grid_spac={knots} {knots} {knots}", f"res={shrink} {shrink} {shrink}"]
    script.write_text("\n".join(lines) + "\n")
    seconds = _seconds(lambda: subprocess.run(["plastimatch", "register", script], check=True, capture_output=True))
    return _field(field), seconds


def convexadam(job: Job) -> Outcome:
    import torch
    from convexAdam.convex_adam_MIND import convex_adam_pt

    fixed, moving = sitk.ReadImage(job.fixed, sitk.sitkFloat32), sitk.ReadImage(job.moving, sitk.sitkFloat32)
    torch.set_num_threads(job.threads)
    start = time.perf_counter()
    moving = sitk.Resample(moving, fixed)
    in_voxels = convex_adam_pt(fixed, moving, lambda_weight=0.65, grid_sp=4, selected_niter=50, dtype=torch.float32)
    seconds = time.perf_counter() - start
    voxel_steps = np.reshape(fixed.GetDirection(), (3, 3)) @ np.diag(fixed.GetSpacing())
    field = sitk.GetImageFromArray(np.flip(in_voxels, -1) @ voxel_steps.T, isVector=True)
    field.CopyInformation(fixed)
    return sitk.DisplacementFieldTransform(field), seconds


PEERS = {"greedy": greedy, "elastix": elastix, "ants": ants, "plastimatch": plastimatch, "convexadam": convexadam}


def is_installed(name: str) -> bool:
    module = {"greedy": "picsl_greedy", "elastix": "itk", "ants": "ants", "convexadam": "convexAdam"}.get(name)
    return bool(find_spec(module) if module else shutil.which(name))
