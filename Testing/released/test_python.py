"""Programs that follow the manual's Python pages keep working."""

import dataclasses
import inspect
import tomllib
from pathlib import Path

import pytest

import gaussiandir

SURFACE = tomllib.loads(Path(__file__).with_name("surface.toml").read_text("utf-8"))

# The arguments in their order, then after * the keywords, and ** where settings may follow.
FUNCTIONS = {
    "register": "fixed moving * preset settings fixed_mask moving_mask initial_transform fixed_guidance "
    "moving_guidance guiding_structures focus focus_structures focus_margin focus_box focus_bone focus_scan refine "
    "voxel_size fixed_voxel_size moving_voxel_size progress cancel **",
    "load": "folder * fixed moving",
    "compose": "* invert fixed moving same_space",
    "warp_file": "result source out * to content reference fill voxel_size fixed moving memory workers threads "
    "scheduler tls_ca_file tls_cert tls_key overwrite progress cancel",
    "with_voxel_size": "image voxel_size *",
    "evaluate": "result * fixed_points moving_points fixed_labels moving_labels voxel_indices voxel_size "
    "fixed_voxel_size moving_voxel_size fixed moving",
    "quality_report": "result out * fixed moving fixed_mask moving_mask fixed_points moving_points fixed_labels "
    "moving_labels voxel_indices voxel_size fixed_voxel_size moving_voxel_size target tolerances tolerance least_dice "
    "grade swapped repeats distrust_map identifiers threads overwrite progress cancel",
    "list_dicom": "folder *",
    "list_series": "folder *",
    "export_dicom": "result folder * warp fixed moving overwrite",
    "carry_contours": "result structures out * to only fixed moving overwrite progress cancel",
    "accumulate_dose": "result doses out * to add weights structures structures_on only grid fixed moving identifiers "
    "fractions alpha_beta bed vx ranges overwrite progress cancel",
    "register_sequence": "phases out * reference preset settings mask contours points lungs closed slices_are_phases "
    "voxel_size use_failed identifiers overwrite progress cancel **",
    "run_cohort": "manifest out * method preset settings model matcher voxel_size voxel_indices workers memory "
    "scheduler tls_ca_file tls_cert tls_key identifiers progress cancel **",
    "register_dense": "fixed moving out * model voxel_size memory scheduler tls_ca_file tls_cert tls_key identifiers "
    "overwrite progress cancel **",
    "train_dense": "volumes out * fine_tune voxel_size memory identifiers overwrite progress cancel **",
    "validate_dense": "volume out * warp model voxel_size memory identifiers overwrite progress cancel **",
    "register_retina": "fixed moving * method model matcher progress cancel **",
    "benchmark_retina": "source out * method model matcher identifiers overwrite progress cancel **",
}
METHODS = {
    "fixed_to_moving": "points *",
    "moving_to_fixed": "points *",
    "warp_image": "image * to reference fill content voxel_size",
    "warp_labels": "labels * to reference voxel_size",
    "warp_surface": "model out * to overwrite",
    "displacement_field": "* on",
    "jacobian": "*",
    "inverse": "*",
    "save": "folder * overwrite identifiers",
}
OPTIONAL = {"quality_report": ["out"], "register_dense": ["out"], "validate_dense": ["out"]}


def assert_takes(function, arguments, optional=()):
    ordered, keywords = (part.split() for part in arguments.removesuffix("**").split("*"))
    parameters = inspect.signature(function).parameters
    kinds = {name: each.kind for name, each in parameters.items()}
    either = [name for name in kinds if kinds[name] is inspect.Parameter.POSITIONAL_OR_KEYWORD]
    assert either[: len(ordered)] == ordered
    assert [name for name in keywords if name not in kinds] == []
    assert not arguments.endswith("**") or inspect.Parameter.VAR_KEYWORD in kinds.values()
    inspect.signature(function).bind(*(name for name in ordered if name not in optional))


def test_every_name_is_public():
    classes = "Result", "Settings", "InputError", "NoReliableMatch", "Cancelled", "RegistrationWarning"
    assert {*FUNCTIONS, *classes, "__version__"} <= set(gaussiandir.__all__) <= set(dir(gaussiandir))
    assert all(inspect.isclass(getattr(gaussiandir, name)) for name in classes)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_takes_its_arguments(name):
    assert_takes(getattr(gaussiandir, name), FUNCTIONS[name], OPTIONAL.get(name, ()))


@pytest.mark.parametrize("folder", ["gaussian", "large", "retina", "plan/dicom/registration.dcm"])
def test_every_kind_of_result_has_the_methods(folder, study):
    result = gaussiandir.load(folder)
    assert isinstance(result, gaussiandir.Result)
    for name, arguments in METHODS.items():
        assert_takes(getattr(result, name), arguments)
    assert (result.status, result.warnings) == (result.report["status"], result.report["warnings"])


def test_errors_are_caught_as_before():
    assert issubclass(gaussiandir.InputError, ValueError)
    assert issubclass(gaussiandir.RegistrationWarning, UserWarning)
    assert not issubclass(gaussiandir.Cancelled, gaussiandir.InputError)
    assert isinstance(error := gaussiandir.NoReliableMatch("no vessels"), gaussiandir.InputError)
    assert error.reason == "no vessels"


def test_settings_have_their_names_and_choices():
    settings = gaussiandir.Settings()
    assert set(SURFACE["settings"]) <= set(dataclasses.asdict(settings))
    for name, choices in SURFACE["settings"].items():
        for choice in choices.split():
            assert getattr(gaussiandir.Settings(**{name: choice}), name) == choice
    assert settings.updated({"steps": 400}).steps == 400 != settings.steps
    with pytest.raises(dataclasses.FrozenInstanceError):
        settings.steps = 400


@pytest.mark.parametrize("name", ["lung-ct", "cardiac-mri", "brain-mri", "multimodal", "paper-lung", "paper-cardiac"])
def test_a_preset_has_its_name(name):
    assert gaussiandir.Settings.from_preset(name) != gaussiandir.Settings()
