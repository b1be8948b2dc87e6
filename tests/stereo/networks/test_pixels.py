"""Leaving out the pixels that lie outside the mask."""

import pytest
import torch

from fastps.stereo.networks import load_network, pixels
from fastps.synth.demo import demo_capture
from fastps.weights import shipped_weights


@pytest.mark.parametrize("method", ["mosaic", "refine"])
@torch.no_grad()
def test_it_changes_nothing_inside_the_mask(method, monkeypatch):
    scene, network = demo_capture(16, 5), load_network(method, shipped_weights(method))
    images = torch.from_numpy(scene.images).permute(0, 3, 1, 2).expand(2, -1, -1, -1, -1)
    lights = torch.from_numpy(scene.lights)[None]
    shares = torch.tensor([0.6, 0.1]).view(2, 1, 1)
    masks = torch.rand(2, 16, 16, generator=torch.Generator().manual_seed(0)) < shares
    masks[1, 0, 0] = False  # which pads the shorter list
    context = network.survey(images.flatten(3), lights.expand(2, -1, -1))

    def predict():
        return network.predict(images, masks, network.prepare_rig(lights), context).movedim(1, -1)[masks]

    listed = predict()
    monkeypatch.setattr(pixels, "_WORTH_LISTING", 0)
    torch.testing.assert_close(listed, predict(), atol=1e-4, rtol=0)
