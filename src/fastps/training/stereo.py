"""The recipe for the stereo networks: their losses."""

from pathlib import Path

from torch import Tensor

from fastps.stereo.networks import MosaicNet, build_network
from fastps.stereo.networks.context import Context
from fastps.stereo.networks.mosaic import MosaicOutput
from fastps.stereo.networks.refine import Refinement
from fastps.stereo.precision import fastest_precision
from fastps.synth.batch import StereoBatch
from fastps.synth.random import Random
from fastps.training.masked import masked_mean
from fastps.training.stereo_batches import StereoBatches
from fastps.weights import Record

_EARLIER_STAGE = 0.15  # weight of a loss on anything but the final answer


def angle(normals: Tensor, truth: Tensor) -> Tensor:
    """Radians between unit vectors along axis 1, with a finite gradient where they agree."""
    chord = ((normals - truth).square().sum(1) + 1e-8).sqrt()
    return 2 * (chord / 2).clamp(max=0.999).asin()


class StereoRecipe:
    def __init__(
        self,
        network: str,
        configuration: str,
        data: Path | None = None,
        batch: int | None = None,
        fine_tuning: bool = False,
    ) -> None:
        self.model = build_network(network, configuration)
        self.record = Record(network, {"configuration": configuration})
        self._batches = StereoBatches(self.model, data, batch, fine_tuning)

    def losses(self, random: Random, progress: float) -> dict[str, Tensor]:
        return self.score(self._batches.draw(random))

    def score(self, batch: StereoBatch) -> dict[str, Tensor]:
        with fastest_precision(batch.images.device):
            context = self.model.survey(batch.samples, batch.lights)
            output = self.model(batch.images, batch.mask, batch.lights, context)
        if isinstance(self.model, MosaicNet):
            error, extra = _mosaic_losses(self.model, output, batch)
        else:
            error, extra = _refine_losses(output, batch)
        context_loss, gain_error = _context_losses(context, batch)
        return {"loss": error + extra + context_loss, "degrees": error.rad2deg(), "gain error": gain_error}


def _mosaic_losses(model: MosaicNet, output: MosaicOutput, batch: StereoBatch) -> tuple[Tensor, Tensor]:
    """NE-Net's loss, and what LI-Net's adds. NE-Net has no part in the latter, so one sum trains both."""
    scale = output.scale.unflatten(2, batch.mask.shape[1:])
    truth, known = model.true_maps(batch.dense_images / (scale + 1e-12), batch.dense_lights)
    difference = (output.dense - truth).abs()
    share = batch.mask.flatten(1)[:, None] * (len(batch.mask) / batch.mask.sum().clamp(min=1))
    by_cell = share @ difference
    everywhere = masked_mean(by_cell, known > 0)
    where_observed = masked_mean(by_cell, (known > 0) & (output.coverage > 0))
    error = masked_mean(angle(output.normals, batch.normals), batch.mask)
    return error, model.map_weight * (everywhere + where_observed)


def _refine_losses(output: Refinement, batch: StereoBatch) -> tuple[Tensor, Tensor]:
    *earlier, last = (angle(normals, batch.normals) for normals in output.stages)
    # This likelihood is greatest where the expected error equals the mean error.
    surprise = last.detach() / output.expected_error + output.expected_error.log()
    return masked_mean(last, batch.mask), masked_mean(
        _EARLIER_STAGE * sum(earlier) + 0.01 * surprise, batch.mask
    )


def _context_losses(context: Context, batch: StereoBatch) -> tuple[Tensor, Tensor]:
    """The loss of all rounds, and the error of the last one's log gains."""
    is_sampled = batch.samples.amax((1, 2)) > 0
    loss = gain_error = batch.images.new_zeros(())
    for log_gains, normals in context.rounds:
        gain_error = (log_gains - batch.log_gains).abs().mean()
        loss = loss + _EARLIER_STAGE * (
            gain_error + 0.5 * masked_mean(angle(normals, batch.sample_normals), is_sampled)
        )
    return loss + gain_error, gain_error
