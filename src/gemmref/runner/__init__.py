"""The device process: a job in, a result out."""
