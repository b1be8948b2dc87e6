"""Photometric stereo: normals and albedo from one view under many lights."""
