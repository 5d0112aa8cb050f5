"""L3Fnet preceded by the histogram module, which adapts it to the light level (equations 8 and 9)."""

from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from l3fbench.errors import unknown_choice
from l3fbench.lightfield import Grid, LightField, StoredViews, to_float
from l3fbench.methods.hooks import TrainingContext, TrainingSetup
from l3fbench.methods.inference.operations import trace_operations
from l3fbench.methods.inference.tiler import Restored, Runner
from l3fbench.methods.networks import l3fnet_fast
from l3fbench.methods.networks.l3fnet import L3Fnet, sampled_views_setup
from l3fbench.methods.networks.layers import require_at_least, without_autocast

LAWS = ("linear", "power")


class L3FnetGamma(nn.Module):
    """Predicts a factor gamma from the scene's histogram, amplifies the input by it, and runs L3Fnet."""

    def __init__(self, views: Grid, law: str, bins: int, **sizes: int) -> None:
        super().__init__()
        if law not in LAWS:
            raise unknown_choice("law", law, LAWS)
        require_at_least(2, bins=bins)
        self.law = law
        self.bins = bins
        self.l3fnet = L3Fnet(views, **sizes)
        hidden = [nn.Linear(3 * bins, 200), nn.Linear(200, 100), nn.Linear(100, 50)]
        last = nn.Linear(50, 1)
        # A dark histogram fills only a few bins, so the usual fan-in scaling would make its signal too weak.
        nn.init.normal_(hidden[0].weight, std=1)
        for layer in hidden[1:]:
            nn.init.kaiming_normal_(layer.weight)
        nn.init.zeros_(last.weight)
        nn.init.zeros_(last.bias)
        self.log_gamma = nn.Sequential(*(part for layer in hidden for part in (layer, nn.ReLU())), last)

    def start_as_gain(self, gain: float) -> None:
        self.l3fnet.start_as_gain(gain)

    def configure_training(self, context: TrainingContext) -> TrainingSetup:
        histograms = torch.stack([self.histogram(dark[1:-1, 1:-1]) for dark in context.dark_scenes])

        def restore(dark: Tensor, chosen: Tensor) -> Tensor:
            of_patches = histograms[context.batch_scenes[:, None], context.batch_colours]
            return self(dark, chosen, histogram=of_patches.to(dark.device))

        return sampled_views_setup(self, context, restore)

    def count_operations(self, shape: tuple[int, ...]) -> float:
        """Count L3Fnet's operations alone, since the histogram module costs less than one pixel does."""
        return trace_operations(self.l3fnet, shape)

    def histogram(self, window: StoredViews) -> Tensor:
        """Return the normalised (3, bins) histogram of a (row, column, y, x, RGB) window without rings."""
        counts = np.zeros((3, self.bins), np.int64)
        for position in np.ndindex(window.shape[:2]):
            levels = np.clip(to_float(window[position]) * self.bins, 0, self.bins - 1).astype(np.intp)
            counts += [np.bincount(levels[..., colour].ravel(), minlength=self.bins) for colour in range(3)]
        return torch.from_numpy(counts / counts.sum(axis=1, keepdims=True)).float()

    def gamma(self, histogram: Tensor) -> Tensor:
        """Map (N, 3, bins) histograms to N positive factors, always in float32: each scales a scene."""
        with without_autocast(histogram):
            return self.log_gamma(histogram.flatten(1)).squeeze(1).exp()

    def amplify(self, dark: Tensor, gamma: Tensor) -> Tensor:
        return dark * gamma if self.law == "linear" else dark.clamp(min=0) ** gamma

    def forward(self, field: Tensor, chosen: Tensor | None = None, *, histogram: Tensor) -> Tensor:
        """Like `L3Fnet.forward`. `histogram`, (N, 3, bins), is of each patch's whole scene."""
        return self.l3fnet(self.amplify(field, self.gamma(histogram).view(-1, 1, 1, 1, 1, 1)), chosen)


def restore_field(module: L3FnetGamma, dark: LightField, runner: Runner) -> Restored:
    """Restore a light field with one gamma, from the histogram of its whole window."""
    gamma = module.gamma(module.histogram(dark[1:-1, 1:-1])[None].to(runner.device))
    restored, _ = l3fnet_fast.restore_field(module.l3fnet, dark, runner, partial(module.amplify, gamma=gamma))
    return restored, {"amplification": gamma.item()}
