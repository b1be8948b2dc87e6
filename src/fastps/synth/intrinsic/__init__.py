"""Objects and rooms with true reflectance, shading and normals, rendered in batches on any device.

layouts -> surfaces (rasterised) -> materials -> lighting -> scenes -> camera.
"""
