"""A packed bundle's JSON configs: the shipped YAML ones, with one run's values filled in."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from monai.bundle import ConfigParser

from shared_ops.release.privacy import A_COLUMN, NOT_PACKED
from shared_ops.workflow.bundles import PACKAGES, config_file
from shared_ops.workflow.config import OWN_CODE, Config
from shared_ops.workflow.run_folder import RunRecord
from shared_ops.workflow.training import blank_record

Tree = dict[str, Any]

_CALLERS = "for frame, _ in traceback.walk_stack(sys._getframe())"


def shipped_config(kind: str, job: str) -> Tree:
    config: Tree = ConfigParser.load_config_file(config_file(kind, job))
    return config


def train_config(record: RunRecord, run: Path) -> Tree:
    """Trains the same model again, or fine-tunes it when given init_from."""
    changes = {key: value for key, value in record.overrides.items() if value != NOT_PACKED}
    config = _changed(shipped_config(record.kind, "train"), changes)
    # These two describe the run's cohort, and the next user has another.
    settings = {**record.settings, "other_site": False}
    if settings["split_by"] == A_COLUMN:
        settings["split_by"] = config["split_by"]
    plain = Config.load(record.kind, "train", {**settings, "init_from": run})
    unstored = [name for name in config["presets"]["paper"] if name in plain.settings.UNSTORED]
    config |= settings
    if changes:  # which a packed config no longer knows for changes
        config["cuda_graphs"] = False
    # Other presets could only mislead: the values above would win over theirs.
    config["presets"] = {settings["preset"]: plain.settings.model_dump(include=set(unstored))}
    if not settings["epochs"]:
        config["init_from"] = "@bundle_root"  # which holds the frozen backbone that was tuned
    usual = blank_record(plain).network
    config["network_def"] |= {
        name: value for name, value in record.network.items() if value != usual.get(name, ...)
    }
    if not is_prompted(record):
        config["network_def"]["prompted"] = "$@settings.prompt_epochs > 0"
    return config


def preprocessing_parts(train: Tree) -> Tree:
    """Validation's preprocessing, under the ids that evaluation and inference use."""
    return {"intensity": train["intensity"], "preprocessing": train["validate"]["preprocessing"]}


def prediction_config(record: RunRecord, job: str, train: Tree) -> Tree:
    """The network is spelt out, since MONAI's export tools build it without a run."""
    config = shipped_config(record.kind, job) | preprocessing_parts(train)
    config["network_def"] = {"_target_": config["network_def"]["architecture"], **record.network}
    if not is_prompted(record):
        config["network_def"]["prompted"] = False
    config["reader"] |= {name: record.settings[name] for name in ("canvas", "fit")}
    return config


def is_prompted(record: RunRecord) -> bool:
    """False for a classifier that was trained without stage two."""
    return bool(record.settings.get("prompt_epochs", True))


def loading_own_code(config: Tree, kind: str, script: str) -> Tree:
    """`config`, with each of our components waiting until the bundle's `script` has run.

    MONAI tells a config neither where it lies nor, outside `run`, puts its bundle on the path.
    So bundle_root is sought in MONAI's own calls first, and known by the script's unique name.
    """
    packages = ["shared_ops", PACKAGES[kind]]
    own_code = {
        "imports": ["$import pathlib", "$import sys", "$import traceback"],
        "workflow_folders": (
            f"$[caller.config_root_path.resolve().parent {_CALLERS} "
            "for caller in [frame.f_locals.get('self')] "
            "if isinstance(caller, monai.bundle.ConfigWorkflow)]"
        ),
        "export_folders": (
            f"$[pathlib.Path(file).resolve().parent.parent {_CALLERS} "
            "for file in monai.utils.ensure_tuple(frame.f_locals.get('config_file_', ()))]"
        ),
        "python_folders": "$[pathlib.Path(folder).resolve() for folder in ['.', *sys.path]]",
        "load": {
            "_target_": "runpy.run_path",
            "path_name": f"$str(@bundle_root) + '/{script}'",
            "init_globals": {"PACKAGES": packages},
            "run_name": "bundle",
        },
    }
    folders = " + ".join(f"@{OWN_CODE}#{name}" for name in own_code if name.endswith("_folders"))
    root = f"$next((str(root) for root in {folders} if (root / '{script}').is_file()), '.')"

    def waiting(node: Any) -> Any:
        if isinstance(node, list):
            return [waiting(item) for item in node]
        if not isinstance(node, dict):
            return node
        is_ours = str(node.get("_target_")).split(".")[0] in packages
        inner = {key: waiting(value) for key, value in node.items()}
        return inner | {"_requires_": f"@{OWN_CODE}#load"} if is_ours else inner

    return {**waiting(config), "bundle_root": root, OWN_CODE: own_code}


def _changed(config: Tree, leaves: Mapping[str, Any]) -> Tree:
    """Apply `Config.overrides`, in which None marks an entry that was removed."""

    def as_dicts(node: Any) -> Any:
        if isinstance(node, list) and node:
            node = {str(at): item for at, item in enumerate(node)}
        return {key: as_dicts(v) for key, v in node.items()} if isinstance(node, dict) else node

    def with_lists(node: Any) -> Any:
        if not isinstance(node, dict):
            return node
        kept = {key: with_lists(value) for key, value in node.items() if value != {}}
        is_list = bool(node) and all(key.isdigit() for key in node)
        return [kept[key] for key in sorted(kept, key=int)] if is_list else kept

    tree = as_dicts(config)
    for key, value in sorted(leaves.items(), key=lambda leaf: leaf[1] is not None):
        *path, last = key.split("#")
        node = tree
        for step in path:
            node[step] = node.get(step) or {}
            node = node[step]
        if value is None:
            node.pop(last, None)
        else:
            node[last] = value
    changed: Tree = with_lists(tree)
    return changed
