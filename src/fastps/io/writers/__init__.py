"""Writing images and meshes, a part at a time."""
