"""What every kind of device has in common: the back-end protocol, and the guards and the timing that build on it."""
