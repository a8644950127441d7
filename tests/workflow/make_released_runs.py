"""Run by the released source: fills a folder with what its users may have stored."""

import os
import sys
from contextlib import suppress

from ignite.engine import Events
from shared_ops.workflow.training import train

from shared_ops.cli import main
from shared_ops.phantoms import write_phantoms
from shared_ops.workflow.config import Config

COMMON = {"preset": "tiny", "precision": "float32", "device": "cpu", "dataset_dir": "data"}
RECIPES = {
    "detector": {"epochs": 2, "loss#gamma": 1},
    "classifier": {"epochs": 2, "prompt_epochs": 2, "prompt_batch_size": 4},
}
STOPS = [("detector", "train"), ("classifier", "train"), ("classifier", "prompt")]


class Stop:
    def attach(self, trainer):
        trainer.add_event_handler(Events.ITERATION_STARTED(once=4), lambda: 1 / 0)


def run(kind, name, **values):
    values = {**COMMON, **RECIPES[kind], "output_dir": name, **values}
    train(Config.load(kind, "train", values))


if __name__ == "__main__":
    os.chdir(sys.argv[1])
    write_phantoms("data", patients=8, seed=1)
    write_phantoms("new", patients=3, seed=2)
    for kind, stage in STOPS:
        with suppress(ZeroDivisionError):
            run(kind, f"{kind}_in_{stage}", checkpoint_minutes=0, **{f"{stage}#handlers": [Stop()]})
    run("classifier", "one_stage", prompt_epochs=0)
    main(["predict", "one_stage", "new", "--output_dir=one_stage_predicted", "--report=false"])
    for kind in RECIPES:
        run(kind, kind)
        main(f"predict {kind} new --output_dir {kind}_predicted --heat_maps true".split())
        main(f"evaluate {kind} data --output_dir {kind}_evaluated --resamples 100".split())
        main(f"pack {kind} --output_dir {kind}_packed --name bundle".split())
