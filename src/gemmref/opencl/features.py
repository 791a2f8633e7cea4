"""Tells a build that failed for want of a device feature from one that failed for a mistake."""

import re

from gemmref.core.device import DeviceInfo

_INTEL = "Intel's CPU runtime (`pip install intel-opencl-rt`)"
# What the compiler's errors mention, the extensions that would allow it, the feature, and who has it.
_FEATURES = (
    (r"cl_khr_fp16|'(__\w+ |const )*half\d*'|suffix 'h'|_half\d*'", "cl_khr_fp16", "cl_khr_fp16", _INTEL),
    (r"cl_khr_fp64|'double\d*'", "cl_khr_fp64", "cl_khr_fp64", "PoCL"),
    (r"intel_sub_group_", "cl_intel_subgroups", "cl_intel_subgroups", _INTEL),
    (r"sub_group|cl_khr_subgroups", "_subgroups", "sub-groups", f"PoCL 7 or {_INTEL}"),
    (r"'arm_\w+'", "cl_arm_", "one of Arm's extensions", "a Mali GPU"),
    (r"'qcom_\w+'", "cl_qcom_", "one of Qualcomm's extensions", "an Adreno GPU"),
)


def missing_feature(log: str, device: DeviceInfo) -> str | None:
    errors = "\n".join(line for line in log.splitlines() if "error" in line.lower())
    for mention, extension, feature, owner in _FEATURES:
        if re.search(mention, errors) and not any(extension in each for each in device.extensions):
            return f"the kernel needs {feature}, which this device lacks; {owner} has it"
    return None
