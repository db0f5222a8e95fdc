"""Measurements behind docs/measured.md. Run each from the repository: python -m benchmarks.NAME"""
