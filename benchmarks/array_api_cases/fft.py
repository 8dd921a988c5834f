from array_api_cases import Case, normal


def cases():
    image = normal(1000, 1000)
    spectrum = image + 1j * image.T
    yield Case("fftn, 1000x1000", lambda xp, x: xp.fft.fftn(x), spectrum, tolerance=1e-12)
    yield Case("rfft of rows, 2000x1024", lambda xp, x: xp.fft.rfft(x), normal(2000, 1024), tolerance=1e-12)
    yield Case("hfft of rows, 1000x1000", lambda xp, x: xp.fft.hfft(x, n=2000), spectrum, tolerance=1e-12)
    yield Case("fftshift, 1000x1000", lambda xp, x: xp.fft.fftshift(x), spectrum)
