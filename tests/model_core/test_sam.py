import json
import shutil

import numpy as np
import pytest
import torch
from huggingface_hub import hf_hub_download, try_to_load_from_cache
from sam2.build_sam import build_sam2

from model_core.card import DETECTOR_FILE, MAPSAM2, TRACKER_FILE
from model_core.footprint import box_iou
from model_core.frame import Frame
from model_core.loading import load
from model_core.sam.base_weights import BASE_REPOSITORY, fetch_base_weights
from model_core.sam.network import SAM2_CONFIG, Sam2, base_state
from model_core.sam.windows import Window
from model_core.tensors import merge_lora, write_tensors
from model_core.training.adapt_sam import make_trainable
from model_core.training.distil import student_of

pytestmark = pytest.mark.usefixtures("no_gradients")


@pytest.fixture
def no_gradients():
    with torch.no_grad():
        yield


def test_renamed_weights_give_the_masks_of_the_model_they_were_published_for():
    from transformers import Sam2Model

    weights = fetch_base_weights()
    if not try_to_load_from_cache(BASE_REPOSITORY, "config.json"):
        hf_hub_download(BASE_REPOSITORY, "config.json")
    theirs = Sam2Model.from_pretrained(weights.parent).eval()
    ours = build_sam2(SAM2_CONFIG, device="cpu", apply_postprocessing=False)
    ours.load_state_dict(base_state(weights), strict=True)
    image, box = torch.ones(1, 3, 1024, 1024), torch.tensor([[300.0, 400, 620, 560]])
    image[..., 400:560, 300:620] = -1.5
    theirs.mask_decoder.dynamic_multimask_via_stability = False
    expected = theirs(pixel_values=image, input_boxes=box[None], multimask_output=False).pred_masks[0, 0]

    *fine, coarse = ours.forward_image(image)["backbone_fpn"]
    corners = box.view(1, 2, 2), torch.tensor([[2, 3]])
    sparse, dense = ours.sam_prompt_encoder(corners, None, None)
    embedding, place = coarse + ours.no_mem_embed.view(1, -1, 1, 1), ours.sam_prompt_encoder.get_dense_pe()
    masks = ours.sam_mask_decoder(embedding, place, sparse, dense, False, False, fine)[0][0]
    assert (expected > 0).sum() > 2000
    assert torch.allclose(masks, expected, atol=0.05)


def test_a_student_starts_from_its_teachers_decoder_and_memory_attention():
    teacher = Sam2(fetch_base_weights(), memory_layers=2)
    ours, theirs = student_of(teacher, memory_layers=1).state_dict(), teacher.state_dict()
    kept = [name for name in ours if name.startswith(("decoder.transformer", "memory_attention"))]
    assert len(kept) > 100 and all(torch.isin(ours[name].flatten()[:4], theirs[name]).all() for name in kept)


def test_a_building_model_of_format_2_still_tracks_with_hiera(tmp_path):
    tracker = Sam2(fetch_base_weights(), memory_layers=2)
    make_trainable(tracker, lora_rank=4)
    write_tensors(tmp_path / TRACKER_FILE, {n: w for n, w in tracker.named_parameters() if w.requires_grad})
    shutil.copy(MAPSAM2 / DETECTOR_FILE, tmp_path)
    card = {"format": 2, "base": BASE_REPOSITORY, "lora_rank": 4, "memory_layers": 2, "presence_bias": 30}
    (tmp_path / "model.json").write_text(json.dumps(card))
    image = np.full((128, 128, 3), 240, np.uint8)
    image[50:62, 40:60] = 30
    model = load(tmp_path)
    (track,), _ = model.find([Frame(image)] * 2, (0, 0, 128, 128))
    assert isinstance(model.tracker, Sam2) and box_iou(track.footprints[0].box, (40, 50, 60, 62)) > 0.2


def test_merged_lora_encodes_as_peft_does_and_adapts_only_q_and_v():
    adapted, plain = (Sam2(fetch_base_weights(), memory_layers=1) for _ in range(2))
    make_trainable(adapted, lora_rank=4)
    lora = {name: weight.normal_(0, 0.05) for name, weight in adapted.named_parameters() if "lora_" in name}
    assert {name.split(".lora_")[0][-5:] for name in lora} == {"qkv.q", "qkv.v"}
    images = torch.randint(0, 255, (1, 36, 36, 3), dtype=torch.uint8)
    before = plain.encode(images).coarse
    plain.load_state_dict(merge_lora(plain.state_dict(), lora))
    assert torch.allclose(plain.encode(images).coarse, adapted.encode(images).coarse, atol=1e-3)
    assert not torch.allclose(plain.encode(images).coarse, before, atol=1e-2)


def test_a_window_holds_its_box_with_room_to_spare():
    rng = np.random.default_rng(0)
    for _ in range(500):
        corner = rng.uniform(-1e6, 1e6, 2)
        box = np.r_[corner, corner + rng.uniform(3, 164, 2)]
        window = Window.around(box)
        assert min(*(box[:2] - window.xy), *(np.add(window.xy, window.side) - box[2:])) >= 6
