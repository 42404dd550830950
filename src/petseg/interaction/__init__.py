"""Correcting a mask click by click, and the challenge's simulation of it."""
