"""A kernel author's program for test_tools.py. Usage: author.py SIZE FIRST LAST"""

import sys

import numpy as np

import kiln

SOURCE = """\
extern "C" __global__ void fill(float *x, int first, int last) {
    for (int i = first + (int)threadIdx.x; i <= last; i += blockDim.x)
        x[i] = i;
}
"""

size, first, last = map(int, sys.argv[1:])
gpu = kiln.connect()
before, x, after = (gpu.alloc(size, np.float32) for _ in range(3))
gpu.kernel(SOURCE, "fill")((1,), (32,), (x, first, last))
assert np.array_equal(x.read(), np.arange(size))
x.publish("filled")
assert np.array_equal(x.read(), np.arange(size))
spectrum = np.fft.fft(np.roll(np.eye(1, 256)[0], 42))
print("lag", gpu.correlate(np.ones(256, np.complex64), spectrum, n=256)["index"][0])
