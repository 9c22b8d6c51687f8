"""Benchmarks and checks of the machine."""
