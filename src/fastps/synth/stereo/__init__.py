"""Generated multi-light captures: rigs, shapes, materials, light transport and a camera."""
