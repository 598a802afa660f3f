"""The SAM2 modules that we use. No other module touches `sam2` internals.

Hiera's first four blocks attend within squares of 32 input pixels and never beyond, which is all that a
building needs. Layers need context, and go on to the end of the third stage.
"""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any, NamedTuple

import torch
from sam2.modeling.memory_attention import MemoryAttention, MemoryAttentionLayer
from sam2.modeling.memory_encoder import MaskDownSampler, MemoryEncoder
from sam2.modeling.position_encoding import PositionEmbeddingSine
from sam2.modeling.sam.mask_decoder import MaskDecoder
from sam2.modeling.sam.prompt_encoder import PromptEncoder
from sam2.modeling.sam.transformer import RoPEAttention, TwoWayTransformer
from torch import Tensor, nn
from torch.nn.functional import conv2d, interpolate

from model_core.sam.base_weights import sam2_key
from model_core.tensors import read_tensors

SAM2_CONFIG = "configs/sam2.1/sam2.1_hiera_s.yaml"
LEAD_PX = 4  # The patch embedding also sees this much above and left of a square.
_LOCAL_BLOCKS = 4
_WIDTH, _MEMORY_WIDTH = 256, 64
_MEAN, _SPREAD = (123.675, 116.28, 103.53), (58.395, 57.12, 57.375)


class Features(NamedTuple):
    """Maps `(n, channels, h, w)` at strides 4, 8 and 16."""

    fine: Tensor
    middle: Tensor
    coarse: Tensor


class Prediction(NamedTuple):
    masks: Tensor  # Logits (n, 1, h, w) at stride 4.
    presence: Tensor  # Logits (n,).
    quality: Tensor  # Estimates of the IoU (n,).


def base_state(weights: Path) -> dict[str, Tensor]:
    """The state of a whole SAM2 model, from the file that `fetch_base_weights` gives."""
    stored = read_tensors(weights)
    del stored["shared_image_embedding.positional_embedding"]
    points = stored.pop("prompt_encoder.point_embed.weight")
    state = {sam2_key(name): tensor for name, tensor in stored.items()}
    return state | {f"sam_prompt_encoder.point_embeddings.{n}.weight": row[None] for n, row in enumerate(points)}


class _SplitQKV(nn.Module):
    """Hiera's fused projection as three layers, so that LoRA can adapt Q and V alone."""

    def __init__(self, fused: nn.Linear) -> None:
        super().__init__()
        self.q, self.k, self.v = (nn.Linear(fused.in_features, fused.out_features // 3) for _ in range(3))
        for layer, weight, bias in zip(self.children(), fused.weight.chunk(3), fused.bias.chunk(3), strict=True):
            layer.load_state_dict({"weight": weight, "bias": bias})

    def forward(self, tokens: Tensor) -> Tensor:
        return torch.cat([self.q(tokens), self.k(tokens), self.v(tokens)], dim=-1)


class SamHeads(nn.Module, ABC):
    """SAM2 as four batched steps on square windows: encode, prompt, remember and recall."""

    ENLARGEMENT: int  # Of the encoder's input. Strides are in pixels of twice the model's size, whatever this is.
    LEAD_PX: int
    MASK_ZOOM: int
    sine_position: Any
    prompt_encoder: Any
    decoder: Any
    memory_attention: Any
    memory_encoder: Any
    no_memory: Tensor
    no_object: Tensor
    memory_age: Tensor

    @abstractmethod
    def encode(self, images: Tensor) -> Features: ...

    def prompt(self, features: Features, boxes: Tensor) -> Prediction:
        """Segment the object in each box, given as `(n, 4)` fractions of the window."""
        encoder = self.prompt_encoder
        with torch.autocast(boxes.device.type, enabled=False):
            corners = encoder.pe_layer.forward_with_coords(boxes.view(-1, 2, 2), (1, 1))
        corners = corners + torch.cat([encoder.point_embeddings[2].weight, encoder.point_embeddings[3].weight])
        return self.decode(features, self.unaided(features.coarse), corners)

    def remember(self, features: Features, seen: Prediction) -> Tensor:
        """One edition's entry in the memory bank."""
        present = (seen.presence.detach() > 0).view(-1, 1, 1, 1)
        masks = interpolate(seen.masks.detach().sigmoid() * present, scale_factor=self.MASK_ZOOM, mode="bilinear")
        return self.memorise(features.coarse, masks) + ~present * self.no_object.view(1, -1, 1, 1)

    def recall(self, features: Features, bank: list[Tensor]) -> Prediction:
        """Segment the remembered object."""
        return self.decode(features, self.attend(features.coarse, bank))

    def memorise(self, coarse: Tensor, masks: Tensor) -> Tensor:
        """From features and masks `(n, 1, h, w)` of values from 0 to 1, `MASK_ZOOM` times the size of the decoder's."""
        return torch.as_tensor(self.memory_encoder(coarse, masks * 20 - 10, skip_mask_sigmoid=True)["vision_features"])

    def unaided(self, coarse: Tensor) -> Tensor:
        """The decoder's input where there is nothing to remember."""
        return torch.as_tensor(coarse + self.no_memory.view(1, -1, 1, 1))

    def attend(self, coarse: Tensor, bank: list[Tensor]) -> Tensor:
        """The decoder's input, conditioned on memories."""

        def sequence(maps: Tensor) -> Tensor:
            return maps.flatten(2).permute(2, 0, 1)

        place = sequence(self.memory_encoder.position_encoding(bank[0]))
        ages = [-1, *range(len(bank) - 2, -1, -1)]
        attended = self.memory_attention(
            curr=sequence(coarse),
            curr_pos=sequence(self.sine_position(coarse)),
            memory=torch.cat([sequence(entry) for entry in bank]),
            memory_pos=torch.cat([place + self.memory_age[age] for age in ages]),
        )
        return torch.as_tensor(attended.permute(1, 2, 0).reshape(coarse.shape))

    def decode(self, features: Features, embedding: Tensor, prompts: Tensor | None = None) -> Prediction:
        encoder = self.prompt_encoder
        blank = encoder.not_a_point_embed.weight.expand(len(embedding), 1, -1)
        with torch.autocast(embedding.device.type, enabled=False):
            place = encoder.pe_layer(embedding.shape[2:])[None]
        masks, quality, _, presence = self.decoder.predict_masks(
            image_embeddings=embedding,
            image_pe=place,
            sparse_prompt_embeddings=torch.cat([blank if prompts is None else prompts, blank], 1),
            dense_prompt_embeddings=encoder.no_mask_embed.weight.view(1, -1, 1, 1),
            repeat_image=False,
            high_res_features=[features.fine, features.middle],
        )
        return Prediction(masks[:, :1].float(), presence[:, 0].float(), quality[:, 0].float())


class Sam2(SamHeads):
    """With Hiera, from Meta's weights."""

    ENLARGEMENT, LEAD_PX, MASK_ZOOM = 2, LEAD_PX, 4

    TUNED: tuple[str, ...] = (
        "neck",
        "memory_attention",
        "memory_encoder",
        "decoder",
        "no_memory",
        "no_object",
        "memory_age",
    )
    LORA_TARGETS = r"blocks\.\d+\.attn\.qkv\.[qv]"
    position: Tensor
    mean: Tensor
    spread: Tensor

    def __init__(self, base_weights: Path, memory_layers: int, blocks: int = _LOCAL_BLOCKS) -> None:
        from sam2.build_sam import build_sam2

        super().__init__()
        with torch.random.fork_rng(devices=[]):
            sam: Any = build_sam2(SAM2_CONFIG, device="cpu", apply_postprocessing=False)
        sam.load_state_dict(base_state(base_weights), strict=True)
        trunk = sam.image_encoder.trunk
        self.patch = trunk.patch_embed.proj
        self.blocks = trunk.blocks[:blocks]
        for block in self.blocks:
            block.attn.qkv = _SplitQKV(block.attn.qkv)
        # Only the part of the position embedding that repeats with every square is kept.
        position = trunk.pos_embed_window + trunk.pos_embed.mean(dim=(2, 3), keepdim=True)
        self.register_buffer("position", position.detach(), persistent=False)
        self.register_buffer("mean", torch.tensor(_MEAN)[:, None, None], persistent=False)
        self.register_buffer("spread", torch.tensor(_SPREAD)[:, None, None], persistent=False)
        self.neck = nn.ModuleList(level.conv for level in sam.image_encoder.neck.convs[:0:-1])
        self.sine_position = sam.image_encoder.neck.position_encoding
        self.prompt_encoder = sam.sam_prompt_encoder
        self.decoder = sam.sam_mask_decoder
        self.memory_attention = sam.memory_attention
        self.memory_attention.layers = self.memory_attention.layers[:memory_layers]
        self.memory_encoder = sam.memory_encoder
        self.no_memory, self.no_object = sam.no_mem_embed, sam.no_obj_embed_spatial
        self.memory_age = sam.maskmem_tpos_enc
        self.eval()  # Also in training: the supply of maps is endless, so dropout only costs time.

    def encode(self, images: Tensor) -> Features:
        """From RGB bytes `(n, h, w, 3)`, whose sides are `LEAD_PX` plus whole squares."""
        pixels = (images[:, 1:, 1:].permute(0, 3, 1, 2) - self.mean) / self.spread
        tokens = conv2d(pixels, self.patch.weight, self.patch.bias, stride=4)
        tokens = tokens + self.position.tile([side // 8 for side in tokens.shape[2:]]).to(tokens.dtype)
        tokens, stages = tokens.permute(0, 2, 3, 1), []
        for block in self.blocks:
            tokens = block(tokens)
            stages.append(tokens.permute(0, 3, 1, 2))
        return Features(
            _projected(stages[0], self.neck[0], self.decoder.conv_s0),
            _projected(stages[2], self.neck[1], self.decoder.conv_s1),
            self.neck[2](stages[-1]),
        )


class SlimHeads(SamHeads):
    """SAM2's own modules, with one mask token, narrow feed-forward layers and no fuser in the memory encoder."""

    MASK_ZOOM = 1

    def __init__(self, memory_layers: int) -> None:
        super().__init__()
        self.sine_position = PositionEmbeddingSine(_WIDTH, warmup_cache=False)
        self.prompt_encoder = PromptEncoder(_WIDTH, (64, 64), (1024, 1024), mask_in_chans=16)
        self.decoder = MaskDecoder(
            transformer_dim=_WIDTH,
            transformer=TwoWayTransformer(depth=2, embedding_dim=_WIDTH, num_heads=8, mlp_dim=_WIDTH),
            num_multimask_outputs=0,
            use_high_res_features=True,
            iou_prediction_use_sigmoid=True,
            pred_obj_scores=True,
            pred_obj_scores_mlp=True,
        )
        layer = MemoryAttentionLayer(
            activation="relu",
            self_attention=RoPEAttention(_WIDTH, 1, feat_sizes=(6, 6)),
            cross_attention=RoPEAttention(_WIDTH, 1, feat_sizes=(6, 6), kv_in_dim=_MEMORY_WIDTH, rope_k_repeat=True),
            d_model=_WIDTH,
            dim_feedforward=_WIDTH,
            dropout=0,
            pos_enc_at_attn=False,
            pos_enc_at_cross_attn_keys=True,
            pos_enc_at_cross_attn_queries=False,
        )
        self.memory_attention = MemoryAttention(_WIDTH, True, layer, memory_layers)
        self.memory_encoder = MemoryEncoder(
            _MEMORY_WIDTH,
            MaskDownSampler(_WIDTH, kernel_size=4, stride=4, total_stride=4),
            nn.Identity(),
            PositionEmbeddingSine(_MEMORY_WIDTH, warmup_cache=False),
        )
        self.no_memory, self.no_object, self.memory_age = (
            nn.Parameter(torch.zeros(shape)) for shape in ((1, 1, _WIDTH), (1, _MEMORY_WIDTH), (7, 1, 1, _MEMORY_WIDTH))
        )


def _projected(maps: Tensor, first: Any, second: Any) -> Tensor:
    """Two 1×1 convolutions in a row, as one: the 256 channels between them are never computed."""
    outer = second.weight.flatten(1)
    weight = (outer @ first.weight.flatten(1))[:, :, None, None]
    return conv2d(maps, weight, second.bias + (outer @ first.bias[:, None])[:, 0])
