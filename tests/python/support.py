"""What several of the Python tests share."""

from pathlib import Path

import numpy as np

SOURCE = (Path(__file__).parent / "kernels.cu").read_text()


def compile_kernels(gpu):
    return gpu.compile(SOURCE, ["-DFACTOR=3"], names=["store<double>"])


def noise(rng, *shape):
    return (rng.normal(size=shape) + 1j * rng.normal(size=shape)).astype(np.complex64)


def assert_close(got, expected, tolerance=1e-5):
    """To that share of the largest value."""
    assert np.shape(got) == np.shape(expected)
    np.testing.assert_allclose(got, expected, rtol=0, atol=tolerance * np.abs(expected).max())
