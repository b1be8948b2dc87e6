"""Lights: their files, their checks, and rigs of near ones."""
