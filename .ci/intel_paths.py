"""Names the configs with half sums or an image, and verifies that a run really checked each of them."""

import sys
from pathlib import Path

from gemmref.core.blocks import IMAGE_FROM_BUFFER
from gemmref.core.config import config_label
from gemmref.core.record import load_run
from gemmref.core.result import Status
from gemmref.subjects.catalog import load_subject

prefixes = [
    f"{subject.name}/{config_label(config)}/"
    for subject in map(load_subject, ("native", "reshaped_rhs_only", "reshaped"))
    for config in subject.configs("quick")
    if any(subject.space.settings(config).get(flag) for flag in ("half_sums", "export_to_cl_image_rhs"))
]
if sys.argv[1] == "keywords":
    print(" or ".join(prefixes))
else:
    (device,) = load_run(Path(sys.argv[2])).devices
    passed = [result.case for result in device.validations if result.status is Status.PASSED]
    idle = [prefix for prefix in prefixes if not any(case.startswith(prefix) for case in passed)]
    if idle or IMAGE_FROM_BUFFER not in device.info.extensions:
        sys.exit(f"{device.name} did not run {idle or 'images that alias buffers'}")
