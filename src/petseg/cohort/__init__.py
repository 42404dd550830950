"""Many cases: what is still to do, where it runs, and the folder that it fills."""
