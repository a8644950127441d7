import pandas as pd
import pytest
import torch

from shared_ops import UserError, load_model
from shared_ops.faults import diagnosed

pytestmark = pytest.mark.gpu

SCORES = {"detector": "score", "classifier": "p_malignant"}


@pytest.mark.parametrize("precision", ["auto", "float16", "float32"])
@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("detector", {}),
        ("detector", {"pcgrad": True}),
        ("classifier", {}),
        ("classifier", {"gradient_checkpointing": True}),
    ],
)
def test_the_loss_falls_on_a_gpu(kind, settings, precision, train, phantoms, tmp_path):
    options = {"device": "cuda", "precision": precision, "epochs": 6, "micro_batch": 4}
    history = pd.read_csv(train(kind, phantoms, tmp_path, **options, **settings) / "history.csv")
    losses = history["loss"][history["stage"] == "train"]
    assert losses.iloc[-1] < 0.9 * losses.iloc[0]
    weights = torch.load(tmp_path / "models/model.pt", weights_only=True)
    assert {value.device.type for value in weights.values()} == {"cpu"}


@pytest.mark.parametrize("kind", SCORES)
@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 0.005), ("auto", 0.02)])
def test_a_gpu_predicts_what_a_cpu_does(kind, precision, tolerance, few_phantoms, request):
    run = request.getfixturevalue(f"{kind}_run")
    cpu, gpu = (
        list(load_model(run, **options).predict(few_phantoms).predictions[SCORES[kind]])
        for options in ({"device": "cpu"}, {"device": "cuda", "precision": precision})
    )
    assert gpu == pytest.approx(cpu, abs=tolerance)


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("detector", {"pcgrad": True}),
        ("classifier", {"drop_path": 0.3}),
        ("classifier", {"drop_path": 0.3, "gradient_checkpointing": True, "prompt_epochs": 2}),
    ],
)
def test_graphs_learn_what_plain_steps_do(kind, settings, train, few_phantoms, tmp_path):
    # Micro-batches of several sizes, so that graphs are dropped, recorded again and share memory.
    options = {"device": "cuda", "epochs": 3, "batch_size": 7, "micro_batch": 3, "workers": 0}
    plain, replayed = (
        pd.read_csv(
            train(kind, few_phantoms, tmp_path / str(on), cuda_graphs=on, **options, **settings)
            / "history.csv"
        )["loss"]
        for on in (False, True)
    )
    assert list(replayed) == pytest.approx(list(plain), rel=2e-3)


def test_a_run_begun_on_a_gpu_resumes_on_a_cpu(train, few_phantoms, tmp_path):
    class Stop:
        def attach(self, trainer):
            from ignite.engine import Events

            trainer.add_event_handler(Events.EPOCH_STARTED(once=2), lambda: 1 / 0)

    gpu = {"device": "cuda", "precision": "float16", "train#handlers": [Stop()]}
    with pytest.raises(ZeroDivisionError):
        train("detector", few_phantoms, tmp_path, epochs=2, **gpu)
    train("detector", few_phantoms, tmp_path, epochs=2)
    assert list(pd.read_csv(tmp_path / "history.csv")["epoch"]) == [1, 2]


@pytest.mark.parametrize("kind", SCORES)
def test_torchrun_trains_over_nccl(kind, few_phantoms, tmp_path):
    import subprocess
    import sys

    command = [sys.executable, "-m", "torch.distributed.run", "--standalone"]
    command += [f"--nproc_per_node={min(2, torch.cuda.device_count())}", "-m", "shared_ops.cli"]
    command += ["train", kind, few_phantoms, "--output_dir", tmp_path, "--preset", "tiny"]
    subprocess.run([*command, "--epochs", "1", "--overlay", "multi_gpu_train"], check=True)
    assert len(load_model(tmp_path).predict(few_phantoms).predictions) >= 16


def test_a_full_gpu_names_the_cure():
    with pytest.raises(UserError, match="--micro_batch"), diagnosed():
        torch.empty(2**42, device="cuda")
