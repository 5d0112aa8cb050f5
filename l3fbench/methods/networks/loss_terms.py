"""Terms that the networks' own losses share, on (..., channels, H, W) images."""

from collections.abc import Callable

from torch import Tensor
from torch.nn import functional

from l3fbench.losses import ssim
from l3fbench.methods.recipe import Recipe

# The recipe fields that `l1_and_ssim` applies.
L1_AND_SSIM = ("l1_weight", "ssim_weight")


def clip(images: Tensor) -> Tensor:
    return images.clamp(0, 1)


def l1_and_ssim(
    recipe: Recipe, restored: Tensor, reference: Tensor, before_ssim: Callable[[Tensor], Tensor] = clip
) -> dict[str, Tensor]:
    """The recipe's L1 and SSIM terms, where both images go through `before_ssim` for the second."""
    terms = {}
    if recipe.l1_weight:
        terms["l1"] = recipe.l1_weight * functional.l1_loss(restored, reference)
    if recipe.ssim_weight:
        terms["ssim"] = recipe.ssim_weight * (1 - ssim(before_ssim(restored), before_ssim(reference)))
    return terms
