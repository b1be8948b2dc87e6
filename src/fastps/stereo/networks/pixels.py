"""Between a batch of windows and the list of pixels that a network's pointwise layers work on."""

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

_WORTH_LISTING = 0.9  # of a window's pixels; above it, moving them costs more than skipping the rest saves


class Pixels:
    """P pixels of each window that include all of its (B, H, W) mask. Or the `whole` window."""

    def __init__(self, mask: Tensor, *, whole: bool = False) -> None:
        self._shape = batch, height, width = mask.shape
        flat, area = mask.flatten(1), height * width
        self._places: Tensor | None = None  # (B, P) in each window
        if whole or flat.count_nonzero(1).max() > _WORTH_LISTING * area:
            self._outside = (flat == 0).flatten().nonzero()[:, 0]
            return
        # A shorter list is padded with its window's first pixel, whose copies are sent to a spare last row.
        listed = pad_sequence([each.nonzero()[:, 0] for each in flat], batch_first=True, padding_value=-1)
        self._places = listed.clamp(min=0)
        self._sources = (self._places + area * torch.arange(batch, device=mask.device)[:, None]).flatten()
        self._targets = self._sources.where(listed.flatten() >= 0, batch * area)

    def of_planes(self, planes: Tensor) -> Tensor:
        """(B, K, C, P) from (B, K, C, H * W)."""
        if self._places is None:
            return planes
        return planes.gather(3, self._places[:, None, None].expand(*planes.shape[:3], -1))

    def to_planes(self, values: Tensor) -> Tensor:
        """(B, C, H, W) from (B, C, P). Values outside the mask mean nothing."""
        if self._places is None:
            return values.unflatten(2, self._shape[1:])
        return self.to_image(values.mT).permute(0, 3, 1, 2).contiguous()

    def of_image(self, image: Tensor) -> Tensor:
        """(B, P, C) from (B, H, W, C)."""
        if self._places is None:
            return image.flatten(1, 2)
        return image.flatten(0, 2).index_select(0, self._sources).unflatten(0, self._places.shape)

    def to_image(self, values: Tensor) -> Tensor:
        """(B, H, W, C), zero outside the mask, from (B, P, C) values that may be overwritten."""
        rows = values.flatten(0, 1)
        if self._places is None:
            fill = Tensor.index_fill if rows.requires_grad else Tensor.index_fill_
            return fill(rows, 0, self._outside, 0).unflatten(0, self._shape)
        image = rows.new_zeros(self._shape.numel() + 1, rows.shape[1])
        return image.index_copy_(0, self._targets, rows)[:-1].unflatten(0, self._shape)
