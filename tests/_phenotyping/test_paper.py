import numpy as np
import pytest
import torch
from torch import nn

from sandi_sc._nn.training import fit
from sandi_sc._phenotyping import paper


def test_one_pass_gives_the_nine_crops():
    torch.manual_seed(0)
    encoder, patches = paper.PaperEncoder(5), torch.rand(7, 5, 28, 28)
    encoder(torch.rand(32, 5, 20, 20) * 3)
    encoder.eval()
    plain = [encoder(patches[..., y : y + 20, x : x + 20]) for y in (0, 4, 8) for x in (0, 4, 8)]
    torch.testing.assert_close(encoder.nine_crops()(patches).flatten(2), torch.stack(plain, dim=2))


def test_the_loss_is_that_of_equations_3_to_5():
    torch.manual_seed(0)
    loss, (first, second) = paper.CombinedLoss().eval(), torch.rand(2, 4, 32)
    same, different = (
        torch.sigmoid(loss.similarity(torch.cat([first, other], 1))) for other in (second, second.roll(1, 0))
    )
    entropy = -(0.7 * same.log() + 0.3 * (1 - different).log()).mean().item()
    vectors = [vector / vector.norm() for vector in (*first, *second)]
    odds = np.array([[np.exp(float(one @ other) / 0.1) for other in vectors] for one in vectors])
    contrast = np.mean([-np.log(odds[i, (i + 4) % 8] / (odds[i].sum() - odds[i, i])) for i in range(8)])
    assert loss(first, second).item() == pytest.approx(entropy + contrast, rel=1e-5)


def test_crops_come_from_everywhere_in_their_own_patch():
    torch.manual_seed(0)
    patches = torch.arange(500 * 784.0).view(500, 28, 28, 1)
    corners = paper.random_crops(patches).amin((1, 2, 3)) - patches[:, 0, 0, 0]
    assert set((corners // 28).tolist()) == set((corners % 28).tolist()) == set(range(9))


def test_the_best_epoch_is_kept():
    module, weights, losses = nn.Linear(1, 1), [], iter([3.0, 1.0, 2.0])

    def validate():
        weights.append(module.weight.item())
        return next(losses)

    fit(module, lambda: module.weight.sum(), epochs=3, steps_per_epoch=2, learning_rate=0.1, validation_loss=validate)
    assert module.weight.item() == weights[1] != weights[2]
