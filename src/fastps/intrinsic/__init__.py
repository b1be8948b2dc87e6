"""One photo to reflectance, shading, normals and light, and back again under other light."""
