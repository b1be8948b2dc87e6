"""Geometry from a normal map: slopes, curvature, heights and meshes."""
