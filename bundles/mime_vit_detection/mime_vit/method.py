"""What MIME-ViT adds to marking with any network."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from torch import Tensor

from mime_vit.network import MimeVit
from shared_ops.errors import UserError
from shared_ops.methods.marking import Marking
from shared_ops.methods.method import Answer
from shared_ops.scoring.marks.two_views import with_other_view


class Detector(Marking):
    """Follows `frozen` and `other_view` in `settings`, which are those that the run stores."""

    def __init__(self, settings: Mapping[str, Any]) -> None:
        super().__init__(settings, "MIME-ViT")
        self.frozen = settings["frozen"] if settings["pretrained"] else ()
        self.other_view = settings.get("other_view", 0)

    def score(self, answers: Iterable[Answer], *, with_truth: bool) -> list[Any]:
        return with_other_view(super().score(answers, with_truth=with_truth), self.other_view)

    def enter(self, stage: str, network: Any, *, fresh: bool) -> None:
        if cnn := dict(network.named_modules()).get("branches.cnn.body"):
            for name in self.frozen:
                parts = [one for path, one in cnn.named_modules() if path.split(".")[-1] == name]
                if not parts:
                    raise UserError(
                        f"This CNN has no {name!r} to freeze. Give --frozen some of "
                        f"{','.join(dict(cnn.named_children()))}, or [] for none."
                    )
                for part in parts:
                    part.requires_grad_(False)

    def inherit(
        self, network: Any, weights: Mapping[str, Tensor], canvas: Sequence[int]
    ) -> dict[str, Tensor]:
        return network.resampled(weights) if isinstance(network, MimeVit) else dict(weights)
