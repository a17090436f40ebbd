"""Probe representations with controls and intervals."""
