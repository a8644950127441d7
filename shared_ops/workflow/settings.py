"""The settings that both bundles share, and their check."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    field_validator,
)

from shared_ops.errors import UserError, suggestion
from shared_ops.scoring.operating_point import Rule
from shared_ops.workflow.bundles import run_location


def _items(value: Any) -> Any:
    """Read `a,b` and `[a, b]` as typed on a command line."""
    if not isinstance(value, str):
        return value
    return [item for part in value.strip("[]()").split(",") if (item := part.strip(" '\""))]


def _sizes(value: Any) -> Any:
    value = _items(
        re.sub("(?<=[0-9])\\s*[xX ]\\s*(?=[0-9])", ",", value) if isinstance(value, str) else value
    )
    if isinstance(value, int) or (isinstance(value, list | tuple) and len(value) != 2):
        raise ValueError("give rows and columns, such as 1024,512")
    return value


def _folders(value: Any) -> Any:
    if isinstance(value, str) and not Path(value).expanduser().exists():
        return _items(value)
    return [value] if isinstance(value, str | os.PathLike) else value


Location = Annotated[Path, AfterValidator(Path.expanduser)]
RunLocation = Annotated[Path, AfterValidator(run_location)]
Names = Annotated[tuple[str, ...], BeforeValidator(_items)]
Listed = BeforeValidator(_items)
Share = Annotated[float, Field(gt=0, lt=1)]
Side = Annotated[int, Field(ge=32, le=8192)]
CanvasSize = Annotated[tuple[Side, Side], BeforeValidator(_sizes)]
Resamples = Annotated[int, Field(ge=100, le=100_000)]
Seed = Annotated[int, Field(ge=0, lt=2**32)]
Checked = TypeVar("Checked", bound=BaseModel)


class Strict(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, protected_namespaces=()
    )

    @field_validator("*", mode="before")
    @classmethod
    def _needs_a_value(cls, value: Any, info: Any) -> Any:
        # A flag typed without a value arrives as True, which would pass for 1, or for a folder.
        is_switch = "bool" in str(cls.model_fields[info.field_name].annotation)
        if not is_switch and (isinstance(value, bool) or value == "True"):
            raise ValueError("it needs a value")
        return value


class Settings(Strict):
    """Where and how a job runs. None of these changes what a run learns."""

    bundle_root: Location | None = None
    dataset_dir: Location | None = None
    output_dir: Location | None = None
    cache_dir: Location | None = None
    device: str = "auto"
    precision: Literal["auto", "float32", "bfloat16", "float16"] = "auto"
    workers: NonNegativeInt | None = None
    distributed: bool = False

    def require(self, name: str) -> Path:
        """A path that the job cannot do without."""
        path: Path | None = getattr(self, name)
        if path is None:
            raise UserError(f"{name} is not set. Add --{name} FOLDER.")
        return path


class ThresholdSettings(Strict):
    specificity: Share | None = None
    recall_rate: Share | None = None
    false_marks: PositiveFloat | None = None
    prevalence: Share | None = None

    def targets(self) -> dict[str, Any]:
        return self.model_dump(include=set(ThresholdSettings.model_fields), exclude_none=True)


class TrainSettings(Settings, ThresholdSettings):
    # Free to change when a run is resumed, and so not stored with it.
    UNSTORED: ClassVar[frozenset[str]] = frozenset(
        {*Settings.model_fields, "init_from", "splits"}
        | {"micro_batch", "cuda_graphs", "checkpoint_minutes"}
    )
    # Taken from the run that `init_from` names, since its weights depend on them.
    INHERITED: ClassVar[tuple[str, ...]] = ("preset", "canvas", "fit")

    preset: str
    init_from: RunLocation | None = None
    other_site: bool = False
    pretrained: Annotated[bool | str, Field(union_mode="left_to_right")]
    canvas: CanvasSize
    fit: Literal["breast", "pad", "whole"]
    epochs: PositiveInt
    batch_size: PositiveInt
    micro_batch: PositiveInt
    cuda_graphs: bool
    learning_rate: PositiveFloat
    final_learning_rate: NonNegativeFloat
    weight_decay: NonNegativeFloat
    warmup: Annotated[float, Field(ge=0, lt=1)]
    clip: NonNegativeFloat
    balance: bool
    flip: bool
    rotation: Annotated[float, Field(ge=0, le=180)]
    zoom: NonNegativeFloat
    shift: NonNegativeFloat
    contrast: Annotated[float, Field(ge=0, le=1)]
    sharpen: NonNegativeFloat
    seed: Seed
    split_by: str
    splits: Location | None = None
    checkpoint_minutes: NonNegativeFloat

    def rule(self) -> Rule:
        return Rule(**self.targets(), as_published=self.preset == "paper")

    def stored(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude=set(self.UNSTORED))


class InferenceSettings(Settings):
    model_dir: Annotated[tuple[RunLocation, ...], BeforeValidator(_folders)] = ()
    batch_size: PositiveInt | None = None
    heat_maps: bool = False
    dicom: bool = False
    report: bool = True


class EvaluationSettings(InferenceSettings):
    split: Literal["train", "val", "test", "all"] | None = None
    splits: Location | None = None
    other_site: bool = False
    by: Names = ()
    resamples: Resamples = 2000
    seed: Seed = 0


class CheckOptions(Strict):
    output_dir: Location | None = None
    canvas: CanvasSize = (1024, 512)
    seed: Seed = 0


class CompareOptions(Strict):
    data: Location
    output_dir: Location
    split: str | None = None
    splits: Location | None = None
    resamples: Resamples = 2000
    seed: Seed = 0


def check(schema: type[Checked], values: Mapping[str, Any]) -> Checked:
    """Validate `values`, or raise a one-line error about the first that is wrong."""
    try:
        return schema.model_validate(values)
    except ValidationError as error:
        fault = error.errors()[0]
    problem = fault["msg"].removeprefix("Value error, ")
    if not fault["loc"]:
        raise UserError(f"These settings do not go together: {problem}.")
    name = str(fault["loc"][0])
    if fault["type"] == "extra_forbidden":
        raise UserError(f"Unknown setting {name!r}.{suggestion(name, schema.model_fields)}")
    if fault["type"] == "missing":
        raise UserError(f"{name} is not set. Add --{name} with a value.")
    choices = re.findall("'(.*?)'", problem) if fault["type"] == "literal_error" else []
    raise UserError(
        f"{name} cannot be {values.get(name)!r}: {problem[0].lower()}{problem[1:]}."
        f"{suggestion(str(fault['input']), choices)}"
    )
