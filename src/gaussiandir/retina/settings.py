"""Every setting of a registration of fundus photographs."""

from dataclasses import dataclass

from gaussiandir.settings import SettingGroup, choice, number


@dataclass(frozen=True, kw_only=True)
class RetinaSettings(SettingGroup):
    method: str = choice("gaussian retinaregnet eyeliner geoformer", "The pipeline; all but gaussian need torch")
    last_fit: str = choice("quadratic homography", "What geoformer fits to its matches; the paper's is the homography")
    device: str = choice("auto cpu cuda", "Where networks run; auto takes a GPU if there is one")
    threads: int | None = number(int, None, 1, 1024, "", "Most CPU threads to use")
    seed: int = number(int, 0, 0, 2**32 - 1, "", "The same seed and thread count give the same result")
