"""Networks that need no weights, in place of those that find objects."""

import numpy as np
import torch
from scipy import ndimage
from torch.nn.functional import avg_pool2d, max_pool2d

from relevance_gpu.encoders import Encoder
from relevance_gpu.finders import words
from relevance_gpu.finders.networks import owl
from relevance_gpu.finders.networks.patches import PATCH, Patches


class ByColour(torch.nn.Module):
    """It knows a patch by its hue and its darkest pixel."""

    def forward(self, inputs):
        pixels = (inputs.permute(0, 3, 1, 2) + 4.0).log()
        means = avg_pool2d(pixels, PATCH)
        darkest = -max_pool2d(-pixels.mean(1, keepdim=True), PATCH)
        looks = torch.cat([3 * (means - means.mean(1, keepdim=True)), darkest], 1).flatten(2).mT
        looks = looks - looks.median(1, keepdim=True).values
        waves, phases = (
            torch.randn(5, 384, generator=torch.Generator().manual_seed(0))
            .to(inputs.device)
            .split(4)
        )
        tokens = ((looks[..., None].tanh() * waves).sum(2) + 3 * phases).sin()
        attention = 0.1 + looks.square().sum(2)
        attention = attention / attention.mean(1, keepdim=True)
        return Patches(tokens, tokens, attention[:, None].expand(-1, 6, -1))


class Blobs(Encoder):
    """It boxes each spot of an unusual colour. Every word fits one that is large enough to know."""

    MOST, SIDE, LARGE = 32, 256, 0.08
    batch_sizes = (1, 1)
    split = owl.WordBoxes.split

    def __init__(self, lists):
        super().__init__(f"blobs for {lists}", torch.nn.Identity(), self.SIDE)
        self.lists, self.dimension = lists, self.MOST * (4 + len(lists))

    def at(self, size):
        return self

    def forward(self, inputs):
        return torch.stack(
            [self._table(picture).flatten() for picture in inputs.float().cpu().numpy()]
        ).to(inputs.device)

    def _table(self, pixels):
        odd = np.linalg.norm(pixels - np.median(pixels, (0, 1)), axis=2) > 90
        spots = ndimage.find_objects(ndimage.label(ndimage.binary_closing(odd, iterations=2))[0])
        table = torch.tensor([0, 0, 1, 1] + [-20.0] * len(self.lists)).repeat(self.MOST, 1)
        for row, (y, x) in zip(table, spots, strict=False):
            row[:4] = torch.tensor([x.start, y.start, x.stop, y.stop]) / self.SIDE
            side = float((row[2:4] - row[:2]).max())
            for column, listed in enumerate(self.lists, 4):
                if listed == words.ANYTHING:
                    row[column] = -4 + side
                elif listed != words.STAMPS and side >= self.LARGE:
                    row[column] = side
        return table


class SeesMagenta(torch.nn.Module):
    """Stands in for the network that finds people. A person is whatever is pure magenta."""

    def forward(self, pixels):
        seen = (pixels[..., 0] > 200) & (pixels[..., 1] < 60) & (pixels[..., 2] > 200)
        edges = []
        for line in (seen.any(1).float(), seen.any(2).float()):
            edges += [line.argmax(1) / line.shape[1], 1 - line.flip(1).argmax(1) / line.shape[1]]
        score = seen.flatten(1).any(1).float()
        return torch.stack([edges[0], edges[2], edges[1], edges[3], score], 1)[:, None]
