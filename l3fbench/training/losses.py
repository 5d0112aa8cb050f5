"""A recipe's loss between restored and reference images."""

import torch
from torch import Tensor
from torch.nn import functional

from l3fbench.losses import (
    CONTEXTUAL_LAYERS,
    PERCEPTUAL_LAYERS,
    contextual_loss,
    load_vgg,
    perceptual_loss,
    ssim,
)
from l3fbench.methods.recipe import Recipe


class ImageLoss:
    """The recipe's L1, MSE, SSIM, contextual and perceptual terms, each with its weight."""

    def __init__(self, recipe: Recipe, device: torch.device) -> None:
        self.recipe = recipe
        taps = CONTEXTUAL_LAYERS if recipe.contextual_weight else PERCEPTUAL_LAYERS
        uses_vgg = recipe.contextual_weight or recipe.perceptual_weight
        # The name and hash of the VGG weights. Loading them now stops a training that lacks them at once.
        self.features = load_vgg(recipe.vgg, taps, device).source if uses_vgg else None

    def __call__(self, restored: Tensor, reference: Tensor, step: int) -> dict[str, Tensor]:
        """Return the terms for two (..., 3, H, W) batches at `step`, which counts from 0."""
        recipe, terms = self.recipe, {}
        restored, reference = restored.flatten(0, -4).float(), reference.flatten(0, -4)
        if recipe.l1_weight:
            factor = recipe.early_l1_factor if step < round(recipe.early_share * recipe.steps) else 1
            terms["l1"] = factor * recipe.l1_weight * functional.l1_loss(restored, reference)
        if recipe.mse_weight:
            terms["mse"] = recipe.mse_weight * functional.mse_loss(restored, reference)
        if recipe.ssim_weight:
            terms["ssim"] = recipe.ssim_weight * (1 - ssim(restored, reference))
        if recipe.contextual_weight:
            terms["contextual"] = recipe.contextual_weight * contextual_loss(
                restored, reference, vgg=recipe.vgg
            )
        if recipe.perceptual_weight:
            terms["perceptual"] = recipe.perceptual_weight * perceptual_loss(
                restored, reference, vgg=recipe.vgg
            )
        return terms
