import numpy as np
from PIL import Image
from section_support import POINTS, Sections
from synthetic import QUICK

import gaussiandir
from gaussiandir.phantoms.fundus import phantom_pair
from gaussiandir.registration.fundus import shows_fundus


def test_a_fundus_is_told_from_sections():
    eye, section = phantom_pair(size=384).fixed, Sections().fixed
    assert all(map(shows_fundus, (eye, eye[..., 1], eye[40:-40, :, 1], eye[100:280, 100:280])))
    assert shows_fundus(phantom_pair(size=256, modality="angiogram").moving[..., 0])
    assert not any(map(shows_fundus, (section, section[..., 1], 242 - section[..., 1], np.zeros((99, 99)))))


def test_sections_are_registered_as_by_register(study):
    sections = Sections(degrees=20)
    for name, pixels in {"f": sections.fixed, "m": sections.moving}.items():
        Image.fromarray(pixels).save(study.folder / f"{name}.png")
    for name, points in {"f": sections.moving_to_fixed(POINTS + 20), "m": POINTS + 20}.items():
        np.savetxt(study.folder / f"{name}.csv", points, delimiter=",", header="x,y", comments="")
    study.lists("slide,f.png,m.png,f.csv,m.csv")
    [row] = gaussiandir.run_cohort(study.manifest, study.out, workers=0, **QUICK)["pairs"]
    assert (row["status"], row["method"], row["unit"]) == ("ok", "gaussian", "px") and row["landmark_error"] < 0.6
