import pytest
import timm
import torch

from mime_vit.method import Detector
from mime_vit.network import BRANCHES, MimeVit
from shared_ops.errors import UserError
from shared_ops.workflow.config.reading import Config

TINY = {"cnn": "test_resnet", "cnn_levels": (1, 2, 3), "width": 32, "depth": 1, "features": 8}


def tiny(**options):
    torch.manual_seed(0)
    return MimeVit((128, 64), **{**TINY, **options})


@pytest.mark.parametrize("options", [{}, {"fusion": "add"}, {"kernel": 5, "patch_samples": 8}])
def test_every_parameter_of_every_branch_gets_a_gradient(options):
    network = tiny(**options)
    # timm starts each residual block's last norm at 0, which hides the block for one step.
    for module in network.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            torch.nn.init.ones_(module.weight)
    logits = network(torch.rand(2, 1, 128, 64))
    logits.square().mean().backward()
    assert logits.shape == (2, 1, 32, 16)
    assert tuple(network.branches) == BRANCHES
    assert [n for n, p in network.named_parameters() if p.grad is None or not p.grad.any()] == []


@pytest.mark.parametrize("fusion", ["concat", "add"])
def test_the_scripted_network_gives_the_same_logits(fusion):
    network, image = tiny(fusion=fusion).eval(), torch.rand(3, 1, 128, 64)
    torch.testing.assert_close(torch.jit.script(network)(image), network(image))


def test_additive_fusion_weights_the_cnn_by_twenty():
    network, image = (
        tiny(fusion="add", branches=("vit256", "cnn")).eval(),
        torch.rand(1, 1, 128, 64),
    )
    seen = {}
    for name, branch in network.branches.items():
        branch.register_forward_hook(lambda _, __, out, name=name: seen.update({name: out}))
    network.head.register_forward_pre_hook(lambda _, inputs: seen.update(fused=inputs[0]))
    network(image)
    torch.testing.assert_close(seen["fused"], seen["vit256"] + 20 * seen["cnn"])


def test_the_paper_preset_has_the_published_patches_and_widths():
    with torch.device("meta"):
        network = Config.load("detector", "train", {"preset": "paper"})["network_def"]
        assert network(torch.empty(1, 1, 2048, 2048)).shape == (1, 1, 32, 32)
    found = {
        name: (branch.embed[-1].kernel_size[0], branch.norm.weight.numel(), len(branch.blocks))
        for name, branch in network.branches.items()
        if name != "cnn"
    }
    assert found == {
        "vit512": (512, 192, 6),
        "vit256": (256, 192, 6),
        "vit64": (64, 384, 6),
        "vit16": (16, 192, 6),
    }


def test_the_small_preset_is_under_twenty_million_weights():
    with torch.device("meta"):
        network = Config.load("detector", "train", {"preset": "small"})["network_def"]
    assert sum(weights.numel() for weights in network.parameters()) < 20e6


@pytest.mark.parametrize("pretrained", [True, False])
def test_the_small_preset_freezes_its_first_stage_only_if_that_is_pretrained(pretrained):
    with torch.device("meta"):
        config = Config.load("detector", "train", {"preset": "small", "pretrained": pretrained})
        network = config["network_def"]
    config["method"].enter("train", network, fresh=True)
    frozen = {name.split(".")[3] for name, p in network.named_parameters() if not p.requires_grad}
    assert frozen == ({"stem_0", "stem_1", "stages_0"} if pretrained else set())


def test_pretrained_weights_come_from_a_local_file(tmp_path):
    donor = timm.create_model("test_resnet")
    torch.save(donor.state_dict(), tmp_path / "weights.pt")
    network = tiny()
    network.load_pretrained(str(tmp_path / "weights.pt"))
    body = network.branches["cnn"].body
    assert torch.equal(body.layer2[0].conv1.weight, donor.layer2[0].conv1.weight)


@pytest.mark.parametrize("canvas", [(500, 256), (512, 200), (384, 192), (64, 64)])
def test_a_canvas_that_cannot_be_tiled_is_refused(canvas):
    with pytest.raises(UserError, match="cannot tile"):
        MimeVit(canvas, **TINY)


def test_weights_of_another_cnn_are_refused(monkeypatch):
    def untrained(name, source, **options):
        return timm.create_model(source, **options)

    monkeypatch.setattr("mime_vit.network.pretrained_model", untrained)
    with pytest.raises(UserError, match="--cnn NAME"):
        tiny().load_pretrained("resnet10t")


def test_a_part_to_freeze_must_exist():
    method = Detector({"mlo_only": False, "keep_small": True, "pretrained": True, "frozen": ["x"]})
    with pytest.raises(UserError, match=r"no 'x' to freeze.*layer1"):
        method.enter("train", tiny(), fresh=True)


@pytest.mark.parametrize(("norm", "local"), [("cell", True), ("image", False)])
def test_a_cells_features_depend_on_the_rest_of_the_image_only_through_the_image_norm(norm, local):
    to_cells = tiny(norm=norm).branches["cnn"].to_cells[0]
    maps = torch.rand(1, to_cells.project.in_channels, 32, 16)
    with_a_mass = maps.clone()
    with_a_mass[..., 24:, :] *= 20
    assert torch.allclose(to_cells(maps)[..., :4, :], to_cells(with_a_mass)[..., :4, :]) is local
