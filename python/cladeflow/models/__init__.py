"""Processes, which hold numbers, and models, which map named parameters onto a process."""
