"""Colour Retinex (Grosse et al., 2009), the classical baseline for decomposition."""

import numpy as np
from scipy import fft


def colour_retinex(image, grey_threshold, colour_threshold):
    """Grey (reflectance, shading) of an unmasked (H, W, 3) image, each (H, W, 1).

    A step in the log image belongs to the reflectance if its brightness or its colour changes by more than
    the threshold. A Poisson solve integrates those steps.
    """
    image = np.maximum(image, 1e-3 * image.mean())
    grey = image.mean(axis=2)
    log_colour, log_grey = np.log(image), np.log(grey)
    divergence = np.zeros_like(grey)
    for axis in (0, 1):
        step = np.diff(log_colour, axis=axis)
        brightness = step.mean(axis=2, keepdims=True)
        painted = np.linalg.norm(step - brightness, axis=2) > colour_threshold
        painted |= np.abs(brightness[..., 0]) * 3**0.5 > grey_threshold
        divergence += np.diff(np.diff(log_grey, axis=axis) * painted, axis=axis, prepend=0, append=0)

    rows, columns = (2 * np.cos(np.pi * np.arange(n) / n) - 2 for n in grey.shape)
    eigenvalues = rows[:, None] + columns
    eigenvalues[0, 0] = np.inf
    reflectance = np.exp(fft.idctn(fft.dctn(divergence) / eigenvalues))
    return reflectance[..., None], (grey / reflectance)[..., None]
