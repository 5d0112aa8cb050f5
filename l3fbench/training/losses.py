"""A recipe's loss between restored and reference images."""

import torch
from torch import Tensor
from torch.nn import functional

from l3fbench.losses import PERCEPTUAL_LAYERS, VGG, ContextualLoss, feature_error, ssim
from l3fbench.methods.recipe import Recipe


class ImageLoss:
    """The recipe's L1, MSE, SSIM, contextual and perceptual terms, each with its weight."""

    def __init__(self, recipe: Recipe, device: torch.device) -> None:
        self.recipe = recipe
        self.contextual = ContextualLoss(VGG(recipe.vgg)).to(device) if recipe.contextual_weight else None
        self.perceptual = VGG(recipe.vgg, PERCEPTUAL_LAYERS).to(device) if recipe.perceptual_weight else None

    @property
    def features(self) -> dict[str, str] | None:
        """The name and hash of the VGG weights, if a term uses them."""
        vgg = self.perceptual if self.contextual is None else self.contextual.vgg
        return None if vgg is None else vgg.source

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
        if self.contextual is not None:
            terms["contextual"] = recipe.contextual_weight * self.contextual(restored, reference)
        if self.perceptual is not None:
            error = feature_error(self.perceptual, restored, reference)
            terms["perceptual"] = recipe.perceptual_weight * error
        return terms
