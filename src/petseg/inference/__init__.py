"""The sliding-window engine: prepare, choose windows, run a back end, restore."""
