"""program.c, in Python."""

import numpy as np

import kiln

SOURCE = """
extern "C" __global__ void delay(float2 *rows, int lag) {
    float turns = -2.0f * threadIdx.x * blockIdx.x * lag / blockDim.x;
    rows[blockIdx.x * blockDim.x + threadIdx.x] = make_float2(cospif(turns), sinpif(turns));
}
"""

with kiln.connect() as gpu:
    rows = gpu.alloc((2, 256), np.complex64)
    gpu.kernel(SOURCE, "delay")((2,), (256,), (rows, 42))
    print("lag", gpu.correlate(rows[0], rows[1], n=256)["index"][0])
