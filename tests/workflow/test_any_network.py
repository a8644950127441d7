import json

import monai
import pandas as pd
import pytest
import timm
import torch

import shared_ops as mammo
from mvpt_net.network import MvptNet
from shared_ops import UserError
from shared_ops.release.packing import pack_run
from shared_ops.workflow.config.reading import Config

PLANE = {"spatial_dims": 2, "in_channels": 1}
DENSE = {"_target_": "DenseNet121", **PLANE, "out_channels": 2}
DENSE |= {"init_features": 8, "growth_rate": 4, "block_config": [2, 2]}
UNET = {"_target_": "UNet", **PLANE, "out_channels": 1, "channels": [4, 8, 16], "strides": [2, 2]}
QUICK = {"preset": "tiny", "precision": "float32", "device": "cpu", "epochs": 1}


def weights(run):
    return torch.load(run / "models/model.pt", weights_only=True)


def test_a_densenet_scores_a_breast_by_the_mean_of_its_views(few_phantoms, tmp_path):
    values = QUICK | {"preset": "small", "canvas": "128,64", "network_def": DENSE}
    run = mammo.train("classifier", few_phantoms, output_dir=tmp_path / "run", **values)
    model, files = mammo.load_model(run), sorted((few_phantoms / "P1-000").glob("L-*.dcm"))
    both = model.predict(files, embeddings=True)
    alone = [model.predict(file).predictions["p_malignant"][0] for file in files]
    assert both.predictions["p_malignant"][0] == pytest.approx(sum(alone) / 2, abs=1e-6)
    assert model.summary.name == "DenseNet121"
    assert both.embeddings.shape == (1, model.evaluator.network.class_layers.out.in_features)

    pack_run(run, tmp_path / "out", name="dense")
    loaded = monai.bundle.load("dense", bundle_dir=tmp_path / "out", device="cpu")
    torch.testing.assert_close(loaded.state_dict(), weights(run))
    assert "MVPT" not in (tmp_path / "out/dense/docs/README.md").read_text(encoding="utf-8")


def test_a_unet_learns_to_mark_the_phantoms(phantoms, tmp_path):
    values = QUICK | {"epochs": 3, "learning_rate": 0.03, "network_def": UNET}
    run = mammo.train("detector", phantoms, output_dir=tmp_path, **values)
    assert mammo.evaluate(run, phantoms, resamples=100).metrics["sensitivity_at_1"].value > 0.7


def test_a_module_from_python_trains_and_is_asked_for_again(few_phantoms, tmp_path):
    run = mammo.train(
        "detector", few_phantoms, output_dir=tmp_path, network_def=torch.nn.Conv2d(1, 1, 8), **QUICK
    )
    with pytest.raises(UserError, match="Give the same as network_def"):
        mammo.load_model(run)
    model = mammo.load_model(run, network_def=torch.nn.Conv2d(1, 1, 8))
    assert torch.equal(model.evaluator.network.weight, weights(run)["weight"])


@pytest.mark.parametrize(
    ("kind", "network", "message"),
    [
        ("classifier", DENSE | {"out_channels": 5}, "gives 8 x 5.*batch x 2 logits"),
        ("classifier", DENSE | {"in_channels": 3}, "take batch x 1 x 128 x 64"),
        ("classifier", UNET, "gives 8 x 1 x 128 x 64.*batch x 2 logits"),
        ("detector", DENSE, "gives 8 x 2.*one map"),
        ("detector", UNET | {"out_channels": 2}, "gives 8 x 2 x 128 x 64.*one map"),
        ("detector", UNET | {"spatial_dims": 3}, "take batch x 1 x 128 x 64"),
    ],
)
def test_a_network_that_does_not_fit_gets_one_line(kind, network, message, few_phantoms, tmp_path):
    with pytest.raises(UserError, match=message) as caught:
        mammo.train(kind, few_phantoms, output_dir=tmp_path, network_def=network, **QUICK)
    assert "\n" not in str(caught.value)


def test_a_run_that_failed_at_its_first_step_leaves_the_folder_free(few_phantoms, tmp_path):
    with pytest.raises(UserError, match="does not fit"):
        mammo.train("detector", few_phantoms, output_dir=tmp_path, network_def=DENSE, **QUICK)
    mammo.train("detector", few_phantoms, output_dir=tmp_path, network_def=UNET, **QUICK)
    assert json.loads((tmp_path / "run.json").read_text())["finished"]


@pytest.mark.parametrize("values", [{"backbone": "convnext_atto"}, {"network_def": DENSE}])
def test_only_a_swin_has_a_second_stage(values):
    assert Config.load("classifier", "train", QUICK | values).settings.prompt_epochs == 0
    with pytest.raises(UserError, match="add --prompt_epochs 0"):
        Config.load("classifier", "train", QUICK | values | {"prompt_epochs": 1})["train#trainer"]


def test_a_timm_backbone_starts_from_a_file_and_learns_its_lesion_map(few_phantoms, tmp_path):
    donor = timm.create_model("convnext_atto").state_dict()
    torch.save(donor, tmp_path / "donor.pt")
    values = {"backbone": "convnext_atto", "pretrained": str(tmp_path / "donor.pt"), **QUICK}
    run = mammo.train(
        "classifier", few_phantoms, output_dir=tmp_path / "run", learning_rate=1e-6, **values
    )
    name, trained = "stages.2.blocks.0.conv_dw.weight", weights(run)
    torch.testing.assert_close(trained[f"backbone.model.{name}"], donor[name], atol=1e-5, rtol=0)
    assert trained["head.lesion_map.weight"].any()
    results = mammo.predict(run, few_phantoms / "P1-000", embeddings=True)
    assert results.cases[0].heat_maps[0].grid.shape == (4, 2)
    assert results.embeddings.shape == (2, 320)


def backbone(name, canvas=(128, 64)):
    return MvptNet(name, canvas, window=4, classes=2, pooling="lesion_map", prompted=False)


@pytest.mark.parametrize(
    ("name", "grid"),
    [("test_resnet", (4, 2)), ("test_vit", (8, 4)), ("test_mambaout", (4, 2))],
)
def test_maps_and_tokens_of_any_layout_become_cells(name, grid):
    logits, lesion_map = backbone(name).stage_one(torch.rand(3, 1, 128, 64))
    assert logits.shape == (3, 2) and lesion_map.shape == (3, 1, *grid)


def test_a_timm_backbone_can_be_scripted():
    network, views = backbone("test_resnet").eval(), torch.rand(2, 2, 128, 64)
    torch.testing.assert_close(torch.jit.script(network)(views), network(views))


def test_a_file_of_other_weights_is_not_passed_over(tmp_path):
    torch.save({"encoder.weight": torch.zeros(3)}, tmp_path / "other.pt")
    with pytest.raises(UserError, match=r"other\.pt"):
        backbone("test_resnet").load_pretrained(str(tmp_path / "other.pt"))
    with pytest.raises(UserError, match="Did you mean 'convnext_atto'"):
        backbone("convnext_ato")


def test_a_transformers_positions_follow_it_to_another_canvas():
    parent, child = backbone("test_vit"), backbone("test_vit", (256, 64))
    rows = torch.arange(8.0).repeat_interleave(4)
    parent.backbone.model.pos_embed.data[0, 1:, 0] = rows
    child.load_state_dict(child.inherited(parent.state_dict(), (128, 64)))
    grid = child.backbone.model.pos_embed.data[0, 1:, 0].view(16, 4)
    assert (grid.diff(dim=0) > 0).all() and grid.diff(dim=1).abs().max() < 1e-5


@pytest.mark.parametrize("canvas", ["256,128", "128,128", "64,32"])
@pytest.mark.parametrize("kind", ["detector", "classifier"])
def test_fine_tuning_at_another_canvas_starts_from_what_was_learnt(
    kind, canvas, train, phantoms, tmp_path, request
):
    if (kind, canvas) == ("detector", "64,32"):
        pytest.skip("MIME-ViT needs 128 rows")
    still = {"learning_rate": 1e-9, "train#dataset#data": "$@cohort.training_data('train')[:2]"}
    still |= {"prompt_epochs": 0} if kind == "classifier" else {}
    parent = request.getfixturevalue(f"{kind}_run")
    run = train(kind, phantoms, tmp_path, init_from=parent, canvas=canvas, **still)
    key = "mean_sensitivity" if kind == "detector" else "stage_one/auroc"
    assert pd.read_csv(run / "history.csv")[key][0] > 0.7


def test_fine_tuning_takes_the_parents_stock_network(few_phantoms, tmp_path):
    parent = mammo.train(
        "classifier", few_phantoms, output_dir=tmp_path / "a", network_def=DENSE, **QUICK
    )
    values = QUICK | {"init_from": parent, "learning_rate": 1e-9}
    run = mammo.train("classifier", few_phantoms, output_dir=tmp_path / "b", **values)
    name = "class_layers.out.weight"
    torch.testing.assert_close(weights(run)[name], weights(parent)[name])
    assert mammo.load_model(run).summary.name == "DenseNet121"


def test_what_a_stock_network_cannot_do_is_said(few_phantoms, tmp_path, caplog):
    values = QUICK | {"network_def": DENSE, "backbone": "resnet18"}
    run = mammo.train("classifier", few_phantoms, output_dir=tmp_path, **values)
    mammo.predict(run, few_phantoms / "P1-000", heat_maps=True)
    assert caplog.text.count("a part that you replaced") == 1
    assert "backbone is a setting" in caplog.text and "no heat maps" in caplog.text


def test_a_run_cannot_name_code_among_its_networks_arguments(detector_run, tmp_path):
    record = json.loads((detector_run / "run.json").read_text())
    record["network"]["cnn"] = {"_target_": "os.getcwd"}
    (tmp_path / "run.json").write_text(json.dumps(record))
    with pytest.raises(UserError, match="names code"):
        mammo.load_model(tmp_path)
