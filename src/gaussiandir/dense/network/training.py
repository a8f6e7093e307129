"""One network's optimisation, on known warps or on correlation and diffusion, with a state that can be resumed."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from gaussiandir.dense.network.architectures import ARCHITECTURES, Network
from gaussiandir.dense.network.patches import Batch
from gaussiandir.dense.network.tensors import doubled, halved, warped
from gaussiandir.dense.settings import TrainingSettings
from gaussiandir.errors import InputError

_CELL = 6
_FLAT, _BACKGROUND = 1e-6, 0.03
# What lies this near a patch's edge may have moved out of it.
_BORDER = 3
_FINE_TUNING_SLOWDOWN = 8
_WARM_UP = 0.03
# A small batch's own statistics would hide a motion that the whole patch shares, so they are soon frozen.
_WITH_BATCH_STATISTICS = 0.1


def _mismatch(pair: Tensor) -> Tensor:
    """One minus the correlation within cells, for each patch. Flat cells count less."""
    count = pair.shape[2] // _CELL
    side = count * _CELL
    cells = pair[..., :side, :side, :side].reshape(len(pair), 2, *(count, _CELL) * 3)
    cells = cells - cells.mean((3, 5, 7), keepdim=True)
    cells = cells * (cells.square().mean((3, 5, 7), keepdim=True) + _FLAT).rsqrt()
    return (cells[:, 0] - cells[:, 1]).square().flatten(1).mean(1) / 2


def diffusion(flow: Tensor) -> Tensor:
    """The mean squared slope of a flow on nodes, for each patch."""
    return torch.stack([(flow.diff(dim=axis) / 2).square().flatten(1).mean(1) for axis in (2, 3, 4)]).sum(0)


def unsupervised_loss(flow: Tensor, pair: Tensor, smoothness: float) -> Tensor:
    """The root makes patches that are nearly aligned count too, which is what teaches sub-voxel accuracy."""
    moved = warped(pair[:, 1:], doubled(flow, tuple(pair.shape[2:])))
    inner = slice(_BORDER, -_BORDER)
    both = torch.cat([pair[:, :1], moved], 1)[..., inner, inner, inner]
    mismatch = (_mismatch(both) + _mismatch(halved(both))) / 2
    return (mismatch + smoothness * diffusion(flow) + 1e-3).sqrt().mean()


def _error_and_motion(flow: Tensor, truth: Tensor, pair: Tensor) -> tuple[Tensor, Tensor]:
    """The mean lengths of a flow's error and of the true flow. Empty space counts little."""
    inner = np.s_[..., _BORDER:-_BORDER, _BORDER:-_BORDER, _BORDER:-_BORDER]
    weights = 0.05 + (pair[:, 0, ::2, ::2, ::2] > _BACKGROUND)[inner]
    error, motion = ((each[inner].square().sum(1) + 1e-4).sqrt() for each in (flow - truth, truth))
    return (weights * error).sum() / weights.sum(), (weights * motion).sum() / weights.sum()


def known_warp_loss(flow: Tensor, truth: Tensor, pair: Tensor) -> Tensor:
    """The error as a share of the motion, so that small warps teach as much as large ones."""
    error, motion = _error_and_motion(flow, truth, pair)
    return error / (motion + 0.3)


def fresh_network(settings: TrainingSettings) -> Network:
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(settings.seed)
        return ARCHITECTURES[settings.architecture]()


class Trainer:
    def __init__(self, network: Network, settings: TrainingSettings, device: torch.device, fine_tuning: bool) -> None:
        self.network = network.to(device, memory_format=torch.channels_last_3d)  # type: ignore[call-overload]
        self._smoothness, self._device, self._fine_tuning = settings.smoothness, device, fine_tuning
        self._rate = settings.rate or network.learning_rate / (_FINE_TUNING_SLOWDOWN if fine_tuning else 1)
        self._optimiser = torch.optim.Adam(network.parameters(), betas=(0.9, 0.98))

    def step(self, batch: Batch, done: float) -> float:
        """Learn from one batch, `done` of the way through the training, and return its loss."""
        self._optimiser.param_groups[0]["lr"] = self._rate * min(0.05 + done / _WARM_UP, 1 - done)
        self.network.train(done < _WITH_BATCH_STATISTICS and not self._fine_tuning)
        loss = self._flow_and_loss(batch)[1]
        if not loss.isfinite():
            raise InputError("The training diverged. Start again with a lower rate.")
        self._optimiser.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(self.network.parameters(), 0.5)
        self._optimiser.step()
        return loss.item()

    @torch.no_grad()
    def validate(self, batches: Sequence[Batch]) -> tuple[float, float]:
        """The mean loss, and the share of the known displacement that is left as error."""
        self.network.eval()
        loss = error = motion = 0.0
        for batch in batches:
            (truth,) = batch.flows
            assert truth is not None
            flow, own_loss = self._flow_and_loss(batch)
            own_error, own_motion = _error_and_motion(flow.cpu(), truth, batch.clean)
            loss += own_loss.item() / len(batches)
            error, motion = error + own_error.item(), motion + own_motion.item()
        return loss, error / motion

    def moments(self) -> dict[str, Tensor]:
        state = self._optimiser.state_dict()["state"]
        return {f"adam.{number}.{name}": value for number in state for name, value in state[number].items()}

    def restore(self, moments: Mapping[str, Tensor]) -> None:
        state: dict[int, dict[str, Tensor]] = {}
        for key, value in moments.items():
            _, number, name = key.split(".")
            state.setdefault(int(number), {})[name] = value
        self._optimiser.load_state_dict(self._optimiser.state_dict() | {"state": state})

    def _flow_and_loss(self, batch: Batch) -> tuple[Tensor, Tensor]:
        flow = self.network(self.network.inputs(batch.seen.to(self._device)))
        losses = [
            known_warp_loss(own, truth.to(self._device), pair)
            if truth is not None and self.network.learns_known_warps
            else unsupervised_loss(own, pair, self._smoothness)
            for own, truth, pair in zip(flow.split(1), batch.flows, batch.clean.to(self._device).split(1), strict=True)
        ]
        return flow, torch.stack(losses).mean()
