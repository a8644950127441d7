"""Times this project beside the stock way of doing the same work. Needs Linux."""

from shared_ops.workflow.bundles import PACKAGES, bundle_folder

for kind in PACKAGES:
    bundle_folder(kind)  # makes its package importable in a checkout that is not installed
