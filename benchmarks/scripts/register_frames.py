"""Aligns shaken and blurred frames by phase correlation, averages them, and deconvolves the average."""

import sys
import time

import numpy as np
from scipy import ndimage
from skimage import data
from skimage.color import rgb2gray
from skimage.registration import phase_cross_correlation
from skimage.restoration import richardson_lucy

rng = np.random.default_rng(0)
offsets = np.arange(-6, 7)
blur = np.exp(-(offsets[:, None] ** 2 + offsets**2) / 8)
blur /= blur.sum()
scene = ndimage.gaussian_filter(rgb2gray(data.hubble_deep_field()), 2, radius=6)
corners = rng.integers(0, 40, (8, 2))
frames = [scene[y : y + 800, x : x + 900] + rng.normal(0, 0.002, (800, 900)) for y, x in corners]

start = time.perf_counter()
shifts = [phase_cross_correlation(frames[0], frame, upsample_factor=10)[0] for frame in frames]
aligned = [ndimage.shift(frame, shift, mode="nearest") for frame, shift in zip(frames, shifts, strict=True)]
sharp = richardson_lucy(np.mean(aligned, axis=0).clip(0), blur, num_iter=15)
seconds = time.perf_counter() - start

np.savez(sys.argv[1], seconds=seconds, shifts=shifts, sharp=sharp)
