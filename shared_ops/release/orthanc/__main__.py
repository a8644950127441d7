"""python -m shared_ops.release.orthanc URL MODELS --output_dir FOLDER"""

import logging
import signal
import sys

if __name__ == "__main__":
    logging.basicConfig(format="%(asctime)s %(message)s")
    logging.getLogger("shared_ops").setLevel(logging.INFO)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the images are deleted
    try:
        from shared_ops.release.orthanc.command import main  # slow enough to be interrupted

        main()
    except KeyboardInterrupt:
        print("Stopped. The same command carries on from here.", file=sys.stderr)
        sys.exit(130 if "--once" in sys.argv else 0)  # without --once, this is the usual end
