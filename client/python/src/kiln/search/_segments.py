"""The data of a search: on the host as the caller gave it, and on the device in float32."""

from __future__ import annotations

import math
import operator
from contextlib import suppress
from functools import cached_property
from importlib import resources
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from .._connection import Connection
from .._memory import Buffer
from .._modules import Kernel
from ..errors import BadArgumentError, DeviceFaultError, WorkInterruptedError
from ._checks import Floats, Integers, numbers, one_each, require

# The daemon cannot tell whose fault it was when several clients had work in flight, so a
# neighbour's fault arrives as either of these.
FAULTS = (WorkInterruptedError, DeviceFaultError)

_BLOCKS = (16, 256, 4096)  # the sizes that knots.cu expects


class Segments:
    """Stretches of a real series of `n` samples each, as one-sided spectra.

    A row of `spectra` is `numpy.fft.rfft(samples) / sample_rate`. `psd` is the one-sided power
    spectral density of the noise at the same frequencies, as one row or one for each segment.
    A bin where it is zero or infinite is left out. Samples `start` to `stop` of each segment are
    searched.
    """

    def __init__(
        self,
        spectra: ArrayLike,
        psd: ArrayLike,
        *,
        n: int,
        sample_rate: float,
        start: ArrayLike = 0,
        stop: ArrayLike | None = None,
    ) -> None:
        self.n = operator.index(n)
        if self.n < 2 or not 0 < sample_rate < np.inf:
            raise BadArgumentError(f"{n} samples at a sample_rate of {sample_rate} are no segment")
        self.delta_f = float(sample_rate) / self.n
        self.length = (self.n + 1) // 2
        """How many bins are searched: all below the Nyquist frequency."""

        if not np.iscomplexobj(spectra):
            raise BadArgumentError("spectra must be complex: numpy.fft.rfft(samples) / sample_rate")
        spectra = self._rows("spectra", numbers("spectra", spectra, np.complex128))
        narrow = np.asarray(psd).dtype == np.float32
        psd = self._rows("psd", numbers("psd", psd))
        # Raw strain's 1e-46 becomes zero in float32, which would leave out the best bins.
        if narrow and ((psd > 0) & (psd < np.finfo(np.float32).tiny)).any():
            raise BadArgumentError("psd has values too small for float32; compute it in float64")
        if len(psd) not in (1, len(spectra)):
            raise BadArgumentError(f"psd has {len(psd)} rows for {len(spectra)} segments")
        used = (psd > 0) & (psd < np.inf)
        require(used.any(axis=1), "row {} of psd has no finite value above zero")

        self.start: Integers = one_each("start", start, len(spectra), np.int64)
        self.stop: Integers = one_each("stop", n if stop is None else stop, len(spectra), np.int64)
        require(
            (self.start >= 0) & (self.start <= self.stop) & (self.stop <= n),
            f"segment {{}} does not have 0 <= start <= stop <= {n}",
        )

        # Segments often share a noise spectrum, and a template's norm is needed once for each.
        twins = [
            next(i for i, other in enumerate(psd) if np.array_equal(other, row, equal_nan=True))
            for row in psd
        ]
        distinct, noise = np.unique(twins, return_inverse=True)
        self.noise: Integers = np.broadcast_to(noise, (len(spectra),))
        """For each segment, its row of `weights`."""
        self.level: Floats = np.array([np.median(psd[i, used[i]]) for i in distinct])
        """A typical value of each noise spectrum. Dividing by it brings strain into float32."""
        with np.errstate(all="ignore"):
            weights = self.level[:, None] / np.where(used, psd, np.inf)[distinct]
            factors = (weights / np.sqrt(self.level)[:, None])[self.noise]
            self.weights: NDArray[np.float32] = weights.astype(np.float32)
            """`level / psd` for each distinct noise spectrum."""
            self.weighted: NDArray[np.complex64] = np.where(used, spectra * factors, 0).astype("c8")
            """`spectra * sqrt(level) / psd`."""

        # A bad bin, such as a NaN at 0 Hz, matters only if some template covers it.
        bad_noise = ~(psd >= 0)[distinct] | np.isinf(self.weights)
        bad_data = ~np.isfinite(self.weighted)
        self._flaws = {
            "psd is negative, NaN or far too small": np.nonzero(bad_noise[self.noise].T),
            "the spectrum is not finite": np.nonzero(bad_data.T),
        }
        self.weights[bad_noise] = self.weighted[bad_data] = 0

    def require_sound(self, kmin: Integers, kmax: Integers, first: int) -> None:
        """Raises if the band of a template, numbered from `first`, holds a bad bin."""
        for problem, (bins, owners) in self._flaws.items():
            place = bins.searchsorted(kmin)
            for t in np.flatnonzero(place < bins.searchsorted(kmax)):
                raise BadArgumentError(
                    f"in segment {owners[place[t]]}, {problem} at {bins[place[t]] * self.delta_f:g}"
                    f" Hz, which template {first + t} covers"
                )

    def _rows(self, name: str, array: NDArray[np.inexact]) -> NDArray[np.inexact]:
        bins = self.n // 2 + 1
        if array.ndim not in (1, 2) or array.shape[-1] != bins or not array.size:
            raise BadArgumentError(
                f"{name} must be rows of n // 2 + 1 = {bins} bins, not the shape {array.shape}"
            )
        return np.atleast_2d(array)[:, : self.length]

    def __len__(self) -> int:
        return len(self.weighted)

    def first_bin_from(self, frequency: Floats) -> Integers:
        """The first searched bin at or above each frequency, or `length` if there is none."""
        # The margin keeps a frequency that is a bin's own, but for rounding, in that bin.
        return np.clip(np.ceil(frequency / self.delta_f - 1e-6), 0, self.length).astype(np.int64)

    @cached_property
    def chirp_power(self) -> Floats:
        """For each noise spectrum and bin k, minus the sum of f^(-7/3) * weight from k upwards.

        The sum runs downwards because the lowest bins of filtered data can have huge weights.
        """
        frequencies = np.arange(1, self.length) * self.delta_f
        terms = self.weights[:, 1:] * -(frequencies ** (-7 / 3))
        power = np.zeros((len(self.weights), self.length + 1))
        np.cumsum(terms[:, ::-1], axis=1, out=power[:, -2:0:-1])
        power[:, 0] = power[:, 1]
        return power

    @property
    def padded(self) -> int:
        """`length`, rounded up to whole blocks of `moments`."""
        return self.length + -self.length % _BLOCKS[-1]

    @cached_property
    def moments(self) -> Floats:
        """The sums of w, w * d and w * d^2 over each block of weights w, d bins from its start."""
        weights = np.zeros((len(self.weights), self.padded))
        weights[:, : self.length] = self.weights
        levels = [
            weights.reshape(len(weights), -1, size) @ np.vander(np.arange(float(size)), 3, True)
            for size in _BLOCKS
        ]
        return np.concatenate(levels, axis=1)


class Workspace:
    """What stays on the device from batch to batch. Each part is made when it is first used."""

    def __init__(self, gpu: Connection, segments: Segments, capacity: int) -> None:
        self.gpu = gpu
        self.segments = segments
        self.capacity = capacity
        self._buffers: dict[str, Buffer] = {}
        self._kernels: dict[str, Kernel] = {}

    def room(self, use: str, shape: tuple[int, ...], dtype: DTypeLike) -> Buffer:
        """A buffer that takes the place of the last one for this use."""
        size = math.prod(shape) * np.dtype(dtype).itemsize
        if use not in self._buffers or self._buffers[use].size < size:
            self._buffers[use] = self.gpu.alloc(size)
        return self._buffers[use][:size].view(dtype, shape)

    def put(self, use: str, array: NDArray[Any]) -> Buffer:
        buffer = self.room(use, array.shape, array.dtype)
        buffer.write(array)
        return buffer

    def _constant(self, name: str) -> Buffer:
        if name not in self._buffers:
            self._buffers[name] = self.gpu.upload(getattr(self.segments, name))
        return self._buffers[name]

    @property
    def weighted(self) -> Buffer:
        return self._constant("weighted")

    @property
    def weights(self) -> Buffer:
        return self._constant("weights")

    @property
    def moments(self) -> Buffer:
        return self._constant("moments")

    def kernel(self, file: str, name: str) -> Kernel:
        if name not in self._kernels:
            source = resources.files("kiln.search").joinpath(file).read_text()
            self._kernels[name] = self.gpu.kernel(source, name)
        return self._kernels[name]

    def free(self) -> None:
        """Gives up every buffer. The next use makes it anew."""
        while self._buffers:
            with suppress(*FAULTS):
                self._buffers.popitem()[1].free()
