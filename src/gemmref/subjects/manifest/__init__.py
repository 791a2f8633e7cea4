"""Users' own kernels, described by a TOML manifest. docs/your-kernel.md lists the keys."""
