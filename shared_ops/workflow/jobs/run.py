"""Training, evaluation and inference: each is one engine of its config, run."""

from typing import Any

from shared_ops.faults import diagnosed, exiting_on_mistakes
from shared_ops.workflow.config.reading import Config
from shared_ops.workflow.engines.devices import job_processes


def run(config: Config) -> Any:
    """Returns the results of inference or evaluation."""
    config.settings.require("dataset_dir")
    with diagnosed(), job_processes(config.settings):
        engine = config["train#trainer" if config.job == "train" else "evaluator"]
        engine.run()
    return getattr(engine.state, "results", None)


def command(config: Config) -> None:
    """Run `config` for a command line: it must write somewhere, and a mistake gets one line."""
    with exiting_on_mistakes():
        config.settings.require("output_dir")
        run(config)
