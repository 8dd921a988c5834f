"""Finds and measures the objects in a noisy 3-D stack. Nearly all of its work is in scipy.ndimage."""

import sys
import time

import numpy as np
from scipy.ndimage import (
    binary_fill_holes,
    binary_opening,
    center_of_mass,
    distance_transform_edt,
    gaussian_filter,
    label,
    maximum,
    mean,
    median_filter,
    white_tophat,
)
from skimage import data

# A real section that drifts across the field of view from plane to plane, with a camera's noise.
section = 255 - data.immunohistochemistry()[..., 2].astype(float)
planes = np.stack([section[z : z + 330, 2 * z : 2 * z + 350] for z in range(60)])
stack = (8 * planes + np.random.default_rng(0).integers(0, 200, planes.shape)).astype(np.uint16)

start = time.perf_counter()
clean = white_tophat(median_filter(stack, 3), size=(9, 25, 25))
mask = gaussian_filter(clean, sigma=(1, 2, 2)) > 300
mask = binary_fill_holes(binary_opening(mask, iterations=2))
labels, count = label(mask)
index = np.arange(1, count + 1)
radii = maximum(distance_transform_edt(mask, sampling=(2, 1, 1)), labels, index)
brightness, centres = mean(stack, labels, index), center_of_mass(clean, labels, index)
seconds = time.perf_counter() - start

np.savez(sys.argv[1], seconds=seconds, labels=labels, radii=radii, brightness=brightness, centres=centres)
