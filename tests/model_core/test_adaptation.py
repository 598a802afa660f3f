import numpy as np
import pytest
import torch

from model_core.adaptation.material import Sample
from model_core.adaptation.overlay import reconciled
from model_core.adaptation.translators import KINDS, Batch, lost_ink


@pytest.mark.parametrize("seed", range(5))
def test_vectors_move_on_to_their_symbols_and_those_without_one_prove_nothing(seed):
    rng, everywhere = np.random.default_rng(seed), np.ones((200, 400), bool)
    vectors, symbols = np.zeros((2, 200, 400), np.int32)
    for number, left in enumerate((40, 140, 240), 1):
        down, right = rng.integers(-9, 10, 2)
        vectors[50:62, left : left + 25] = number
        symbols[50 + down : 62 + down, left + right : left + right + 25] = number < 3
    vectors[150:156], symbols[157:163] = 4, 1  # A road from edge to edge.
    image = np.zeros((200, 400, 3), np.uint8)
    sample = Sample(place="a", year=1900, image=image, mapped=everywhere, vectors=vectors, surveyed=everywhere)
    (found,) = reconciled([sample], [0.01 + 0.8 * symbols])
    assert np.array_equal(found.vectors > 0, symbols > 0)
    assert not found.surveyed[vectors == 3].any() and found.surveyed[:, :200].all()


def test_a_feature_may_change_its_colour_but_not_fade():
    source, features = torch.ones(1, 3, 24, 24), torch.zeros(1, 1, 24, 24)
    source[..., 8:16, 10:13], features[..., 6:18, 8:15] = -1, 1
    recoloured = source + torch.tensor([0.3, 0, -0.5]).view(3, 1, 1)
    losses = [lost_ink(source, made, features).item() for made in (recoloured, source / 2, source * 0)]
    assert losses == pytest.approx([0, 0.5, 1], abs=0.01)


@pytest.mark.parametrize("method", KINDS)
def test_one_translator_learns_the_paper_of_each_edition(method):
    torch.manual_seed(0)
    editions, papers = torch.tensor([0, 1]), torch.tensor([[0.7, 0.3, -0.1], [-0.1, 0.3, 0.7]])[..., None, None]

    def draw():
        ink = (torch.rand(2, 1, 16, 16) < 0.1).float()
        return Batch((0.3 - ink).expand(2, 3, 16, 16), ink, papers - ink, editions)

    translator = KINDS[method](draw, 2, True, torch.device("cpu"))
    for _ in range(150):
        translator.step(1)
    red, _, blue = translator.generator(draw().today, editions)[0].mean(dim=(2, 3)).T
    assert red[0] - blue[0] > 0.1 and blue[1] - red[1] > 0.1
