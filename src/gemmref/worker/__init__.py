"""What runs in the device process: a job in, a result out."""
