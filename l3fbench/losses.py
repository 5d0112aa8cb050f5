"""Losses for training, on (..., 3, H, W) tensors in [0, 1]: SSIM, and two on VGG features."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

import torch
from huggingface_hub import hf_hub_download
from safetensors import SafetensorError, safe_open
from torch import Tensor, nn
from torch.nn import functional

from l3fbench.errors import L3FBenchError, unknown_choice
from l3fbench.storage.hashing import hash_file
from l3fbench.storage.models import FOLDER_VARIABLE, supplied_folder

__all__ = ["contextual_loss", "perceptual_loss", "ssim"]

_SSIM_TAPS, _SSIM_SIGMA = 11, 1.5
_SSIM_C1, _SSIM_C2 = 0.01**2, 0.03**2

_WIDTHS = (64, 128, 256, 512, 512)
_CONVOLUTIONS = {"vgg19": (2, 2, 4, 4, 4), "vgg16": (2, 2, 3, 3, 3)}
_IMAGENET_MEAN, _IMAGENET_DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)

PERCEPTUAL_LAYERS = ("relu1_2", "relu2_2", "relu3_3")
CONTEXTUAL_LAYERS = ("pool2", "relu3_2", "pool3")
_CONTEXTUAL_WEIGHTS = (0.1, 0.15, 0.15)
_BANDWIDTH, _EPSILON = 0.5, 1e-5


def _gaussian_rows(length: int, like: Tensor) -> Tensor:
    """Return the matrix of a 1D Gaussian blur without padding. On patches it is faster than `conv2d`."""
    taps = min(_SSIM_TAPS, length)
    positions = torch.arange(length, dtype=like.dtype, device=like.device)
    offsets = positions - positions[: length - taps + 1, None] - (taps - 1) / 2
    weights = torch.exp(-(offsets**2) / (2 * _SSIM_SIGMA**2)) * (offsets.abs() < taps / 2)
    return weights / weights.sum(dim=1, keepdim=True)


def ssim(a: Tensor, b: Tensor) -> Tensor:
    """Mean per-channel SSIM (Wang et al. 2004), without padding. The loss is 1 minus this."""
    # The variances are small differences of large numbers, which bf16 would lose.
    with torch.autocast(a.device.type, enabled=False):
        a, b = a.float(), b.float()
        down, across = (_gaussian_rows(length, a) for length in a.shape[-2:])
        mean_a, mean_b, squares, product = down @ torch.stack([a, b, a * a + b * b, a * b]) @ across.T
    both, each = mean_a * mean_b, mean_a**2 + mean_b**2
    luminance = (2 * both + _SSIM_C1) / (each + _SSIM_C1)
    return (luminance * (2 * (product - both) + _SSIM_C2) / (squares - each + _SSIM_C2)).mean()


def hub_name(name: str) -> str:
    """Return the Hugging Face repository of `vgg19` or `vgg16`."""
    return f"timm/{name}.tv_in1k"


def _weights_file(name: str) -> Path:
    hub, folder = hub_name(name), supplied_folder()
    other = "Or use VGG16, which the card records: --set vgg=vgg16." if name == "vgg19" else ""
    if folder is not None:
        path = folder / f"{name}.safetensors"
        if not path.is_file():
            raise L3FBenchError(
                f"{path} is needed, as nothing is downloaded while {FOLDER_VARIABLE} is set. "
                f"Save model.safetensors of {hub} on the Hugging Face hub under that name. {other}".strip()
            )
        return path
    try:
        return Path(hf_hub_download(hub, "model.safetensors"))
    except Exception as error:  # The hub's client raises its HTTP library's errors as well as its own.
        raise L3FBenchError(
            f"Cannot download {hub} ({type(error).__name__}). Put its "
            f"model.safetensors into ${FOLDER_VARIABLE} as {name}.safetensors. {other}".strip()
        ) from None


class VGG(nn.Module):
    """A frozen VGG feature extractor. `source` identifies its weights in the training card."""

    def __init__(self, name: str, taps: Sequence[str] = CONTEXTUAL_LAYERS) -> None:
        super().__init__()
        if name not in _CONVOLUTIONS:
            raise unknown_choice("VGG", name, _CONVOLUTIONS)
        layers: list[nn.Module] = []
        inputs, positions = 3, {}
        for block, (width, count) in enumerate(zip(_WIDTHS, _CONVOLUTIONS[name], strict=True), start=1):
            for number in range(1, count + 1):
                # On the meta device, so that no random numbers are drawn.
                layers += [nn.Conv2d(inputs, width, 3, padding=1, device="meta"), nn.ReLU(inplace=True)]
                inputs, positions[f"relu{block}_{number}"] = width, len(layers) - 1
            layers.append(nn.MaxPool2d(2))
            positions[f"pool{block}"] = len(layers) - 1
        for unknown in set(taps) - positions.keys():
            raise unknown_choice(f"layer of {name}", unknown, positions)
        self.taps = [positions[tap] for tap in taps]
        self.features = nn.Sequential(*layers[: max(self.taps) + 1]).to_empty(device="cpu")
        self.min_side = 2 ** sum(isinstance(layer, nn.MaxPool2d) for layer in self.features)
        path = _weights_file(name)
        try:
            with safe_open(path, "pt") as file:
                self.load_state_dict({key: file.get_tensor(key) for key in self.state_dict()})
        except (SafetensorError, RuntimeError):
            raise L3FBenchError(f"{path} is damaged, or is not the weights of {hub_name(name)}.") from None
        self.source = {"name": hub_name(name), "sha256": hash_file(path)}
        self.requires_grad_(False)

    def forward(self, images: Tensor) -> list[Tensor]:
        """Return the tapped feature maps of (..., 3, H, W) images, which are not normalised here."""
        images = images.flatten(0, -4)
        bottom, right = (max(0, self.min_side - side) for side in images.shape[-2:])
        features = functional.pad(images, (0, right, 0, bottom), mode="replicate")
        features = features.contiguous(memory_format=torch.channels_last)
        tapped = []
        for index, layer in enumerate(self.features):
            features = layer(features)
            if index in self.taps:
                tapped.append(features)
        return tapped


def contextual_distance(output: Tensor, target: Tensor) -> Tensor:
    """The contextual loss between two (N, C, H, W) feature maps, which ignores feature positions."""
    middle = target.mean(dim=(0, 2, 3), keepdim=True)
    outputs, targets = (functional.normalize((each - middle).flatten(2), dim=1) for each in (output, target))
    # (N, output position, target position). Rounding can take a cosine past 1.
    distances = (1 - outputs.mT @ targets).clamp(min=0)
    relative = distances / (distances.amin(dim=2, keepdim=True) + _EPSILON)
    shares = torch.softmax((1 - relative) / _BANDWIDTH, dim=2)
    return -shares.amax(dim=1).mean(dim=1).log().mean()


@cache
def load_vgg(name: str, taps: tuple[str, ...], device: torch.device) -> VGG:
    """Load a VGG once. It is kept here, so that no network's weights or parameter count include it."""
    return VGG(name, taps).to(device)


def perceptual_loss(
    restored: Tensor,
    reference: Tensor,
    *,
    vgg: str = "vgg19",
    layers: Sequence[str] = PERCEPTUAL_LAYERS,
    normalise: bool = True,
) -> Tensor:
    """The feature loss of Johnson et al. (2016), summed over `layers`, such as "relu4_3" or "pool2".

    `normalise` applies ImageNet's mean and deviation first.
    """
    images = [restored.float(), reference.float()]
    if normalise:
        mean, deviation = images[0].new_tensor([_IMAGENET_MEAN, _IMAGENET_DEVIATION])[..., None, None]
        images = [(each - mean) / deviation for each in images]
    pairs = zip(*map(load_vgg(vgg, tuple(layers), restored.device), images), strict=True)
    return torch.stack([functional.mse_loss(ours.float(), true.float()) for ours, true in pairs]).sum()


def contextual_loss(restored: Tensor, reference: Tensor, *, vgg: str = "vgg19") -> Tensor:
    """The contextual loss (Mechrez et al. 2018) as L3Fnet's authors applied it, without normalisation."""
    features = load_vgg(vgg, CONTEXTUAL_LAYERS, restored.device)
    layers = zip(_CONTEXTUAL_WEIGHTS, features(restored), features(reference), strict=True)
    # Distances are divided by their minimum, which bf16 would round to zero.
    with torch.autocast(restored.device.type, enabled=False):
        terms = [weight * contextual_distance(ours.float(), true.float()) for weight, ours, true in layers]
    return torch.stack(terms).sum()
