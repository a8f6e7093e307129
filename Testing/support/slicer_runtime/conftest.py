from slicer_runtime.fixtures import *  # noqa: F403
