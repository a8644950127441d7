"""A bundle config with its settings checked, from which jobs take their parts one by one.

MONAI's parser lets misspelt keys pass, reads `false` as true and mangles some paths. So a job
takes the config from whichever parser called it, checks it, and builds its parts with a new one.
"""

import inspect
import json
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from pydoc import locate
from typing import Any, Self

import yaml
from monai.bundle import ConfigParser, ConfigWorkflow

from shared_ops.errors import UserError, suggestion
from shared_ops.transforms.cache import CanvasSource
from shared_ops.workflow.bundles import bundle_folder, config_file, run_location, settings_help
from shared_ops.workflow.faults import causes, diagnose
from shared_ops.workflow.run_folder import read_record
from shared_ops.workflow.settings import Settings, TrainSettings, check

MONAI_IDS = {"_meta_", "imports", "initialize", "finalize"}
OWN_CODE = "own_code"  # the section of a packed config that loads the bundle's code
PATHS = (
    "bundle_root",
    "dataset_dir",
    "output_dir",
    "cache_dir",
    "model_dir",
    "init_from",
    "splits",
)


class Config:
    def __init__(self, parser: ConfigParser, typed: Mapping[str, Any]) -> None:
        """`typed` holds settings exactly as the user gave them; they never meet the parser."""
        self.raw: dict[str, Any] = _as_meant(parser.get())
        header = self.raw["settings"]
        self.kind: str = header["kind"]
        bundle_folder(self.kind)
        self.schema: type[Settings] = locate(header["schema"])  # type: ignore[assignment]
        self.shipped = ConfigParser.load_config_file(config_file(self.kind, header["job"]))
        self._check_keys()
        given = {
            name: typed[name] if name in typed else parser.get_parsed_content(name)
            for name in self.schema.model_fields
            if name in typed or name in self.raw
        }
        given = {name: value for name, value in given.items() if value is not None}
        self.settings: Any = check(self.schema, {**self._defaults(given), **given})
        checked = {name: value for name, value in self.settings if _is_plain(value)}
        self.parser = ConfigParser({**_as_meant(self.raw), **checked, "settings": self.settings})
        if OWN_CODE in self.raw and getattr(self.settings, "model_dir", None):
            # A packed config spells out its own network, which need not be that of model_dir.
            packed = self.raw["network_def"]
            self.parser["network_def"] = {
                "_target_": "shared_ops.workflow.model.build_network",
                "model": "@model",
                "architecture": packed.get("architecture", packed["_target_"]),
            }

    @classmethod
    def load(
        cls, kind: str, job: str, values: Mapping[str, Any], overlays: Sequence[str] = ()
    ) -> Self:
        """A shipped config, with overlays (files or shipped names), settings and overrides."""
        files = [name if Path(name).is_file() else config_file(kind, name) for name in overlays]
        parser = ConfigParser()
        parser.read_config([config_file(kind, job)])
        settings = set(locate_schema(parser).model_fields)
        try:
            parser.read_config([config_file(kind, job), *files])
        except (yaml.YAMLError, ValueError, KeyError, AttributeError) as error:
            problem = " ".join(str(error).split())
            if isinstance(error, KeyError):
                part = problem.strip("'").removeprefix("query key: ")
                problem = f"{job}.yaml has no part {part!r}. Take the lines about it out."
            raise UserError(f"Cannot apply {', '.join(overlays)}: {problem}") from error
        for key in values.keys() - settings:
            try:
                parser[key] = values[key]
            except (KeyError, IndexError, ValueError) as error:
                raise UserError(f"The config has no part {key!r} to override.") from error
        return cls(parser, {key: values[key] for key in values.keys() & settings})

    @classmethod
    def calling(cls) -> Self:
        """The config that MONAI is resolving further up the stack."""
        callers = [frame.f_locals.get("self") for frame in _frames()]
        parser = next(caller for caller in callers if isinstance(caller, ConfigParser))
        workflow = next((one for one in callers if isinstance(one, ConfigWorkflow)), None)
        typed: dict[str, Any] = _paths_as_typed()
        if workflow is not None:
            for word in (workflow.init_id, workflow.final_id):
                if word not in MONAI_IDS and word not in parser:
                    raise UserError(
                        f"Stray argument {word!r}. Write each setting as --name value, and a list "
                        "without spaces, such as --canvas 1024,512."
                    )
            if parser.get("bundle_root") is None:
                typed["bundle_root"] = workflow.config_root_path.resolve().parent
        return cls(parser, typed)

    def __getitem__(self, part: str) -> Any:
        """Build a part, and whatever it refers to, once."""
        try:
            return self.parser.get_parsed_content(part)
        except Exception as error:
            *_, root = causes(error)
            failed = re.match("Failed to instantiate component '(.*?)'", str(error))
            name = failed[1] if failed else part
            raise diagnose(error) or UserError(
                f"Cannot build {name}: {' '.join(str(root).split())} Check your overrides."
            ) from error

    def canvas_source(self, settings: Mapping[str, Any]) -> CanvasSource:
        """What the reader reads with. It must follow the `settings` that a run stores."""
        source: CanvasSource = self["reader"].source
        if [list(source.shape), source.fit] != [settings["canvas"], settings["fit"]]:
            raise UserError(
                "The reader's canvas and fit cannot be overridden, since training and use would "
                "differ. Train with --canvas and --fit instead."
            )
        return source

    def overrides(self) -> dict[str, Any]:
        """The entries of components that differ from the shipped config, but for handlers."""
        return {key: value for key, value in self._changes().items() if "handlers" not in key}

    def _changes(self) -> dict[str, Any]:
        own, shipped = (
            {key: _as_written(value) for key, value in _leaves(config)}
            for config in (self.raw, _as_meant(self.shipped))
        )
        ignored = {*self.schema.model_fields, "_meta_", "presets", "settings", OWN_CODE}
        return {
            key: json.loads(json.dumps(own.get(key), default=lambda value: type(value).__name__))
            for key in sorted(own.keys() | shipped.keys())
            if key.split("#")[0] not in ignored
            and not key.endswith("#_requires_")
            and own.get(key) != shipped.get(key)
        }

    def foreign_transforms(self, part: str) -> list[Any]:
        """The steps of a chain of transforms that the user added, as their configs."""

        def steps(node: Any) -> list[Any]:
            if isinstance(node, str) and node.startswith("@"):
                return steps(self.parser[node[1:]])
            if isinstance(node, dict) and "transforms" in node:
                return steps(node["transforms"])
            if isinstance(node, list):
                return [step for item in node for step in steps(item)]
            ours = isinstance(node, dict) and str(node.get("_target_")).startswith("shared_ops.")
            return (
                [] if ours else [json.loads(json.dumps(node, default=lambda v: type(v).__name__))]
            )

        return steps(self.parser[part])

    def _check_keys(self) -> None:
        if "help" in self.raw or "h" in self.raw:
            print(settings_help(self.kind, self.raw["settings"]["job"]))
            raise SystemExit(0)
        text = " ".join(str(value) for _, value in _leaves(self.raw))
        referred = set(re.findall(r"[@%]([\w#]+)", text.replace("::", "#")))
        known = {*MONAI_IDS, *self.schema.model_fields, *_ids(self.shipped)}
        for key in _ids(self.raw):
            section, nested, _ = key.partition("#")
            if key in known or any(f"{one}#".startswith(f"{key}#") for one in referred):
                continue
            if nested and not any(one.startswith(f"{section}#") for one in known):
                continue  # inside a part of the user's own
            if key in TrainSettings.model_fields:
                raise UserError(f"{key!r} is a training setting; here it comes from the run.")
            raise UserError(f"Unknown setting {key!r}.{suggestion(key, known)}")

    def _defaults(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """What a training setting that is left at null takes: the parent run's, or the preset's."""
        if not issubclass(self.schema, TrainSettings):
            return {}
        inherited = {}
        if "init_from" in given:
            parent = read_record(run_location(Path(str(given["init_from"]))), self.kind).settings
            inherited = {name: parent[name] for name in self.schema.INHERITED}
        presets = self.raw["presets"]
        preset = str(given.get("preset", inherited.get("preset", "base")))
        if preset not in presets:
            raise UserError(
                f"preset cannot be {preset!r}: choose from {', '.join(presets)}."
                f"{suggestion(preset, presets)}"
            )
        if preset != inherited.get("preset", preset):
            raise UserError(
                f"init_from has the network of the {inherited['preset']} preset, not of {preset}. "
                f"Use --preset {inherited['preset']}, and set what should differ by name."
            )
        # A graph would repeat whatever the user's own code did once, and skip that code ever after.
        chosen = {"preset": preset, "cuda_graphs": not self._changes()}
        return {**_preset(presets, preset), **inherited, **chosen}


def locate_schema(parser: ConfigParser) -> type[Settings]:
    return locate(parser["settings#schema"])  # type: ignore[return-value]


def read_settings(kind: str, job: str, schema: str) -> Settings:
    """The `settings` part, for MONAI's tools that build parts without running a job."""
    settings: Settings = Config.calling().settings
    return settings


def _preset(presets: Mapping[str, Any], name: str) -> dict[str, Any]:
    values = dict(presets[name])
    return {**_preset(presets, values.pop("extends")), **values} if "extends" in values else values


def _frames() -> Iterator[Any]:
    frame = inspect.currentframe()
    while frame is not None:
        yield frame
        frame = frame.f_back


def _paths_as_typed() -> dict[str, str]:
    """Fire would read the folder `1.10` as 1.1, and cut `scans#2` at the `#`."""
    main = getattr(sys.modules["__main__"], "__spec__", None)
    if main is None or not main.name.startswith("monai.bundle"):
        return {}
    typed = {}
    for word, following in zip(sys.argv, [*sys.argv[1:], "--"], strict=True):
        flag, equals, value = word.partition("=")
        name, value = flag.removeprefix("--").replace("-", "_"), value if equals else following
        if flag.startswith("--") and name in PATHS and not value.startswith("--"):
            typed[name] = value
    return typed


def _as_meant(node: Any) -> Any:
    """A copy in which the text `false` is false, and the text `1e-4` a number."""
    if isinstance(node, dict):
        return {key: _as_meant(value) for key, value in node.items()}
    if isinstance(node, list):
        return [_as_meant(value) for value in node]
    if isinstance(node, str) and node.lower() in ("true", "false"):
        return node.lower() == "true"
    if isinstance(node, str) and re.fullmatch(r"-?\d+\.?\d*[eE][-+]?\d+", node):
        return float(node)
    return node


def _as_written(value: Any) -> Any:
    """MONAI's parser respells the reference `@a#b` as `@a::b` once it has run."""
    is_reference = isinstance(value, str) and value.startswith(("@", "$"))
    return value.replace("::", "#") if is_reference else value


def _is_plain(value: Any) -> bool:
    """Whether MONAI's parser would leave it alone, and not take it for code or a macro."""
    return not any(str(leaf).startswith(("$", "%")) for _, leaf in _leaves(value))


def _leaves(node: Any, key: str = "") -> Iterator[tuple[str, Any]]:
    if not isinstance(node, dict | list):
        yield key, node
        return
    for name, value in node.items() if isinstance(node, dict) else enumerate(node):
        yield from _leaves(value, f"{key}#{name}" if key else str(name))


def _ids(config: Mapping[str, Any]) -> Iterator[str]:
    """Top-level ids, and those inside plain sections such as `train`."""
    for key, value in config.items():
        yield key
        if isinstance(value, dict) and "_target_" not in value and key not in ("_meta_", "presets"):
            yield from (f"{key}#{name}" for name in value)
