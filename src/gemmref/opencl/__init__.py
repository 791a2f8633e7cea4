"""Devices, programs, guarded buffers and event timing."""
