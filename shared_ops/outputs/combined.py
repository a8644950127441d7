"""One reading of each study, from a detector's results, a classifier's, or both."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from shared_ops.cohort.records import CohortImage, Skipped
from shared_ops.outputs import tables
from shared_ops.outputs.results import Kind, ModelSummary, Prediction, Provenance, Results
from shared_ops.outputs.studies import StudyResult, gather_studies, skipped_mammograms


@dataclass(frozen=True, eq=False, repr=False)
class CombinedResults:
    """What up to two models made of the same files. Build it with `combine`.

    `predictions`, `detections`, `breasts`, `studies` and `skipped` are the tables of those names.
    """

    parts: tuple[Results, ...]  # a detector's first

    def of_kind(self, kind: Kind) -> Results | None:
        return next((part for part in self.parts if part.model.kind == kind), None)

    @property
    def detector(self) -> Results | None:
        return self.of_kind("detector")

    @property
    def classifier(self) -> Results | None:
        return self.of_kind("classifier")

    @property
    def models(self) -> list[ModelSummary]:
        return [part.model for part in self.parts]

    @property
    def cases(self) -> list[Prediction]:
        return [case for part in self.parts for case in part.cases]

    @property
    def notices(self) -> list[str]:
        return self._attributed([part.notices for part in self.parts])

    @cached_property
    def images(self) -> dict[str, CohortImage]:
        """Those that any model analysed, by name."""
        return {name: image for part in self.parts for name, image in part.images.items()}

    @cached_property
    def skipped_files(self) -> list[Skipped]:
        """Each file once. A reason names its model, unless both gave it."""
        reasons: dict[str, list[list[str]]] = defaultdict(lambda: [[] for _ in self.parts])
        for at, part in enumerate(self.parts):
            for name, reason in part.skipped_files:
                reasons[name][at].append(reason)
        return [
            Skipped(name, "; ".join(self._attributed(reasons[name]))) for name in sorted(reasons)
        ]

    @cached_property
    def unanalysed(self) -> list[Skipped]:
        """The files that no model analysed."""
        return [file for file in self.skipped_files if file.image not in self.images]

    @cached_property
    def skipped_mammograms(self) -> list[tuple[CohortImage, str]]:
        return list(skipped_mammograms(self.parts[0], self.unanalysed))

    @cached_property
    def worklist(self) -> list[StudyResult]:
        """Every study, the likeliest cancer first."""
        return gather_studies(self.parts, self.skipped_mammograms)

    @property
    def predictions(self) -> pd.DataFrame:
        return self.parts[0].predictions

    @property
    def detections(self) -> pd.DataFrame:
        return self.parts[0].detections

    @cached_property
    def breasts(self) -> pd.DataFrame:
        return tables.breast_table(self.parts[-1])

    @cached_property
    def studies(self) -> pd.DataFrame:
        return tables.studies(self)

    @cached_property
    def skipped(self) -> pd.DataFrame:
        return tables.skipped(self.skipped_files)

    def provenance_of(self, image: CohortImage) -> Provenance:
        known = (part.provenance.get(image.image) for part in self.parts)
        return next(filter(None, known), Provenance())

    def describe(self) -> str:
        return " ".join(self._prefix(part) + part.describe() for part in self.parts)

    def _prefix(self, part: Results) -> str:
        return f"{part.model.kind.capitalize()}: " if self.parts[1:] else ""

    def _attributed(self, texts: Sequence[Sequence[str]]) -> list[str]:
        """Each part's texts. One that only one model gave starts with that model's kind."""
        shared = set(texts[0]).intersection(*texts)
        attributed = (
            text if text in shared else self._prefix(part) + text
            for part, own in zip(self.parts, texts, strict=True)
            for text in own
        )
        return list(dict.fromkeys(attributed))

    def __repr__(self) -> str:
        return f"<Results of {' and '.join(one.name for one in self.models)}. {self.describe()}>"

    def _repr_html_(self) -> str:
        from shared_ops.outputs.report.notebook import results_html

        return results_html(self)


def combine(*results: Results | CombinedResults) -> CombinedResults:
    """Join a detector's and a classifier's results on the same files, in either order.

    One model's results, or some that are joined already, may be given alone.
    """
    if len(results) == 1 and isinstance(results[0], CombinedResults):
        return results[0]
    parts = [part for one in results for part in ([one] if isinstance(one, Results) else one.parts)]
    kinds = [part.model.kind for part in parts]
    if not parts or len(set(kinds)) < len(kinds):
        raise ValueError(f"Give a detector's results, a classifier's or one of each, not {kinds}.")
    if parts[0].paths != parts[-1].paths:
        raise ValueError("These results are of different files. Give both models the same.")
    return CombinedResults(tuple(sorted(parts, key=lambda part: part.model.kind != "detector")))
