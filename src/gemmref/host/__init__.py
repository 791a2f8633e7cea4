"""The back ends that run Python functions on arrays: on the CPU through numpy, and on a GPU through torch."""
