"""Networks that give a logit for each pixel, from RGB bytes `(n, h, w, 3)`, with no prompt and no memory."""

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate

from model_core.card import ModelCard
from model_core.layers.ink import InkNetwork, ink_density

STRIDE_PX = 32  # Sides are multiples of this.


def new_segmenter(card: ModelCard) -> nn.Module:
    network = InkNetwork() if card.segmenter == "small" else _FromLibrary(card.segmenter, card.large)
    network.to(memory_format=torch.channels_last)
    return network


class _FromLibrary(nn.Module):
    """The four that the bridge paper compares. `large` is their size there; the rest fit a processor."""

    def __init__(self, name: str, large: bool) -> None:
        super().__init__()
        import segmentation_models_pytorch as smp  # Not needed to import the inference path.
        from torchvision.models import segmentation

        resnet = "resnet50" if large else "resnet18"
        if name == "unet":  # VGG-13 has the paper's two convolutions at each of five levels.
            self.network = smp.Unet("vgg13_bn" if large else resnet, encoder_weights=None)
        elif name == "deeplabv3":
            self.network = smp.DeepLabV3(resnet, encoder_weights=None, encoder_output_stride=8 if large else 16)
        elif name == "fcn":
            encoder = smp.encoders.get_encoder(resnet, output_stride=8 if large else 16)
            head = segmentation.fcn.FCNHead(encoder.out_channels[-1], 1)
            self.network = nn.Sequential(encoder, _Last(), head)
        else:
            self.network = segmentation.lraspp_mobilenet_v3_large(num_classes=1, weights_backbone=None)

    def forward(self, images: Tensor) -> tuple[Tensor, None]:
        logits = self.network(ink_density(images))
        logits = logits["out"] if isinstance(logits, dict) else logits
        return interpolate(logits.float(), images.shape[1:3], mode="bilinear"), None


class _Last(nn.Module):
    def forward(self, levels: list[Tensor]) -> Tensor:
        return levels[-1]
