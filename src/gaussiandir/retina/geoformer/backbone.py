"""A ResNet with a feature pyramid. Entry i of a map with stride s lies on pixel s × i."""

from torch import Tensor, nn
from torch.nn import functional

COARSE_STRIDE, COARSE_WIDTH = 8, 64
FINE_STRIDE, FINE_WIDTH = 2, 16
_MIDDLE_WIDTH = 32


def _convolution(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False), nn.BatchNorm2d(outputs))


class _Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int = 1) -> None:
        super().__init__()
        self.first = _convolution(inputs, outputs, stride=stride)
        self.second = _convolution(outputs, outputs)
        self.shortcut = _convolution(inputs, outputs, 1, stride) if stride > 1 else nn.Identity()

    def forward(self, features: Tensor) -> Tensor:
        return (self.second(self.first(features).relu()) + self.shortcut(features)).relu()


def _doubled(features: Tensor) -> Tensor:
    return functional.interpolate(features, scale_factor=2, mode="bilinear")


class Backbone(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.to_half = nn.Sequential(_convolution(1, FINE_WIDTH, 7, 2), nn.ReLU(), _Residual(FINE_WIDTH, FINE_WIDTH))
        self.to_quarter = _Residual(FINE_WIDTH, _MIDDLE_WIDTH, 2)
        self.to_eighth = nn.Sequential(_Residual(_MIDDLE_WIDTH, COARSE_WIDTH, 2), _Residual(COARSE_WIDTH, COARSE_WIDTH))
        self.coarse = nn.Conv2d(COARSE_WIDTH, COARSE_WIDTH, 3, padding=1)
        self.from_eighth = nn.Conv2d(COARSE_WIDTH, _MIDDLE_WIDTH, 1)
        self.from_quarter = nn.Conv2d(_MIDDLE_WIDTH, FINE_WIDTH, 3, padding=1)
        self.fine = nn.Conv2d(FINE_WIDTH, FINE_WIDTH, 3, padding=1)

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """The coarse and the fine maps of images shaped (n, 1, rows, columns), with sides that 8 divides."""
        half = self.to_half(images)
        quarter = self.to_quarter(half)
        eighth = self.to_eighth(quarter)
        merged = half + _doubled(self.from_quarter(quarter + _doubled(self.from_eighth(eighth))))
        return self.coarse(eighth), self.fine(merged)
