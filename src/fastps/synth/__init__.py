"""Seeded synthetic scenes, for training and for the demo."""
