"""Makes a calibrated run its bundle's own model: in float16, and with no name or path.

python -m recipes.ship RUN BUNDLE_FOLDER --trained_on TEXT
"""

import argparse
from pathlib import Path

from shared_ops.release import privacy
from shared_ops.workflow.runs import folder, weights


def ship(run: Path, bundle: Path, trained_on: str) -> None:
    record = privacy.shareable_record(run)
    record.trained_on = trained_on  # the run's own sentence counts every copy of an image
    state = weights.load(folder.weights_file(run))
    halved = {name: one.half() if one.is_floating_point() else one for name, one in state.items()}
    weights.save(halved, folder.weights_file(bundle))
    seen = privacy.public_rows(folder.read_rows(run / folder.SEEN))
    folder.write_rows(dict.fromkeys(seen), bundle / folder.SEEN)
    folder.write_record(bundle, record)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("bundle", type=Path)
    parser.add_argument("--trained_on", required=True)
    ship(**vars(parser.parse_args()))
