"""What MIME-ViT adds to marking with any network."""

from collections.abc import Mapping, Sequence
from typing import Any

from torch import Tensor

from mime_vit.network import MimeVit
from shared_ops.errors import UserError
from shared_ops.methods.marking import Marking


class Detector(Marking):
    """Freezes the pretrained parts of the CNN that `settings`, those that the run stores, name."""

    def __init__(self, settings: Mapping[str, Any]) -> None:
        super().__init__(settings, "MIME-ViT")
        self.frozen = settings["frozen"] if settings["pretrained"] else ()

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
