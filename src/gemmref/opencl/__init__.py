"""The OpenCL back end: devices, programs, launches and event times."""
