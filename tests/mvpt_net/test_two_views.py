"""The views inform each other: stage two learns what no sum of per-view scores can."""

import torch
from sklearn.metrics import roc_auc_score
from torch.nn import functional as F

SIDE = 32


def lesions(kinds):
    """A noisy image for each entry, with a smooth mass (0) or a cluster of specks (1) in it."""
    row, column = 12 + 8 * torch.rand(2, *kinds.shape, 1, 1)
    pixels = torch.arange(SIDE)
    inside = torch.hypot(pixels[:, None] - row, pixels - column) < 12
    specks = torch.rand(inside.shape) < 0.15
    contrast = torch.where(kinds[..., None, None] == 1, 0.7 * specks, 0.4)
    return 0.2 + inside * contrast + 0.02 * torch.randn(inside.shape)


def pairs(count):
    kinds = torch.randint(2, (count, 2))
    return lesions(kinds), (kinds[:, 0] == kinds[:, 1]).long()


def fit(parameters, rate, steps, loss):
    optimizer = torch.optim.AdamW(parameters, lr=rate)
    for step in range(steps):
        optimizer.param_groups[0]["lr"] = rate * min(1, 4 * (1 - step / steps))
        optimizer.zero_grad()
        loss().backward()
        optimizer.step()


def test_stage_two_tells_whether_both_views_show_the_same_kind_of_lesion(tiny):
    # timm's default first weights are too small for so narrow a network to use its attention.
    options = {"embed_dim": 16, "depths": (1, 3), "num_heads": (2, 4), "weight_init": "jax"}
    network = tiny(
        canvas=(SIDE, SIDE), classes=2, prompt_from=1, drop_path=0, backbone_options=options
    )

    def stage_one_loss():
        kinds = torch.randint(2, (16,))
        return F.cross_entropy(network.stage_one(lesions(kinds[:, None]))[0], kinds)

    def stage_two_loss():
        views, same = pairs(16)
        return F.cross_entropy(network(views), same)

    network.set_stage(1)
    fit(network.stage_one_parameters(), 2e-3, 50, stage_one_loss)
    network.start_stage_two()
    network.set_stage(2)
    fit(network.stage_two_parameters(), 3e-2, 350, stage_two_loss)

    views, same = pairs(200)
    found = network.eval().predict(views, torch.tensor([[0, 1]] * 200))
    assert roc_auc_score(same, found.joint.diff()) >= 0.9
    assert roc_auc_score(same, found.stage_one.mean(dim=1).diff()) < 0.7
