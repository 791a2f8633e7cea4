"""Makes inputs and judges results, in numpy alone."""
