"""Meta's SAM2.1 weights from Hugging Face, under the key names of the `sam2` package."""

import re
from pathlib import Path

from model_core.errors import BadModel

BASE_REPOSITORY = "facebook/sam2.1-hiera-small"
_FILE = "model.safetensors"

# Applied in order to the names that `transformers` gave the tensors.
_RENAMES = (
    (r"^vision_encoder\.backbone", "image_encoder.trunk"),
    (r"^vision_encoder\.neck\.convs\.(\d)", r"image_encoder.neck.convs.\1.conv"),
    (r"patch_embed\.projection", "patch_embed.proj"),
    (r"^(mask_decoder|prompt_encoder)", r"sam_\1"),
    (r"^object_pointer_proj", "obj_ptr_proj"),
    (r"(head|mlps\.\d|obj_ptr_proj)\.layers\.0", r"\1.layers.1"),
    (r"mlp\.proj_out", "mlp.layers.1"),
    (r"\.proj_out", ".layers.2"),
    (r"\.proj_in", ".layers.0"),
    (r"\.o_proj", ".out_proj"),
    (r"upscale_conv1", "output_upscaling.0"),
    (r"upscale_layer_norm", "output_upscaling.1"),
    (r"upscale_conv2", "output_upscaling.3"),
    (r"mask_embed\.conv(\d)", lambda found: f"mask_downscaling.{3 * int(found[1]) - 3}"),
    (r"mask_embed\.layer_norm(\d)", lambda found: f"mask_downscaling.{3 * int(found[1]) - 2}"),
    (r"downsampler\.layers\.(\d)\.conv", lambda found: f"downsampler.encoder.{3 * int(found[1])}"),
    (r"downsampler\.layers\.(\d)\.layer_norm", lambda found: f"downsampler.encoder.{3 * int(found[1]) + 1}"),
    (r"downsampler\.final_conv", "downsampler.encoder.12"),
    (r"layer_norm", "norm"),
    (r"memory_fuser", "fuser"),
    (r"depthwise_conv", "dwconv"),
    (r"pointwise_conv", "pwconv"),
    (r"\.scale$", ".gamma"),
    (r"\.feature_projection", ".pix_feat_proj"),
    (r"^memory_encoder\.projection", "memory_encoder.out_proj"),
    (r"shared_embedding\.positional_embedding", "pe_layer.positional_encoding_gaussian_matrix"),
    (r"^memory_temporal_positional_encoding", "maskmem_tpos_enc"),
    (r"^no_memory_embedding", "no_mem_embed"),
    (r"^no_memory_positional_encoding", "no_mem_pos_enc"),
    (r"^no_object_pointer", "no_obj_ptr"),
    (r"^occlusion_spatial_embedding_parameter", "no_obj_embed_spatial"),
    (r"^temporal_positional_encoding_projection_layer", "obj_ptr_tpos_proj"),
)


def fetch_base_weights() -> Path:
    """The weights file. Once it is cached, nothing is asked of the network."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache  # Not needed to import the inference path.

    if isinstance(cached := try_to_load_from_cache(BASE_REPOSITORY, _FILE), str):
        return Path(cached)
    try:
        return Path(hf_hub_download(BASE_REPOSITORY, _FILE))
    except Exception as error:
        raise BadModel(
            f"{BASE_REPOSITORY}: the SAM2 weights are not cached and could not be downloaded "
            f"({type(error).__name__}). Run once with a network, or point HF_HOME at a cache that holds them."
        ) from error


def sam2_key(name: str) -> str:
    for pattern, replacement in _RENAMES:
        name = re.sub(pattern, replacement, name)
    return name
