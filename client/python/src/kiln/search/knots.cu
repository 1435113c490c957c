/* The weighted power of templates, and their edges of equal power, from their knots alone.
 *
 * Between two knots the amplitude is a straight line, so its square times the weights, summed over
 * a block of bins, follows from three moments of that block's weights. Blocks come in sizes of 1,
 * 16, 256 and so on, and a few dozen of them cover any line. Each block's moments are taken about
 * its own first bin, so that nothing large cancels. */

constexpr unsigned LEVELS = 4, LEVEL_BITS = 4;

struct Knot {
    double frequency, amplitude, phase;
};

/* The layout of _CURVE in _knots.py: where a template's knots lie, and its band. */
struct Curve {
    unsigned first, stop, kmin, kmax;
};

/* One noise spectrum. The blocks of 16 bins come first in `moments`, then those of 256. */
struct Noise {
    const float *weights;
    const double3 *moments;
    unsigned padded; /* the bins, as a multiple of the largest block */
};

__device__ inline Noise noise_at(const float *weights, const double *moments, unsigned length,
                                 unsigned padded, unsigned row) {
    size_t blocks = (padded - (padded >> LEVEL_BITS * (LEVELS - 1))) / ((1 << LEVEL_BITS) - 1);
    return {weights + (size_t)row * length, (const double3 *)moments + row * blocks, padded};
}

/* The bins from a knot up to the next, over which the amplitude is `start + slope * (k - from)`. */
struct Line {
    unsigned from, to;
    double start, slope;
};

/* The first bin of the band whose frequency is no less than `f`, compared as from_knots does. */
__device__ inline unsigned bin_from(const Curve &curve, double f, double spacing) {
    double k = rint(f / spacing);
    return fmin(fmax(k * spacing < f ? k + 1 : k, (double)curve.kmin), (double)curve.kmax);
}

/* The last knot's line holds only a bin that lies exactly on it. */
__device__ inline Line line_at(const Knot *knots, const Curve &curve, unsigned i, double spacing) {
    Knot left = knots[i], right = {nextafter(left.frequency, 1e300), left.amplitude};
    if (i + 1 < curve.stop)
        right = knots[i + 1];
    double slope = (right.amplitude - left.amplitude) / (right.frequency - left.frequency);
    unsigned from = bin_from(curve, left.frequency, spacing);
    return {from, bin_from(curve, right.frequency, spacing),
            left.amplitude + slope * (from * spacing - left.frequency), slope * spacing};
}

__device__ inline double block_power(const Noise &noise, const Line &line, unsigned k,
                                     unsigned level) {
    double a = line.start + line.slope * (k - line.from);
    if (level == 0)
        return a * a * noise.weights[k];
    const double3 *moments = noise.moments;
    for (unsigned below = 1; below < level; below++)
        moments += noise.padded >> LEVEL_BITS * below;
    double3 m = moments[k >> LEVEL_BITS * level];
    return a * a * m.x + line.slope * (2 * a * m.y + line.slope * m.z);
}

/* Adds the line's power to `sum` up to the bin that would take it past `limit`, and gives that
 * bin. It gives the line's end if there is none. */
__device__ unsigned line_walk(const Noise &noise, const Line &line, double &sum, double limit) {
    unsigned k = line.from, largest = LEVELS - 1;
    while (k < line.to) {
        unsigned level = largest, size = 1u << LEVEL_BITS * level;
        for (; k % size || size > line.to - k; size >>= LEVEL_BITS)
            level--;
        double grown = sum + block_power(noise, line, k, level);
        if (!(grown > limit)) {
            sum = grown;
            k += size;
        } else if (level == 0) {
            break;
        } else {
            largest = level - 1;
        }
    }
    return k;
}

/* A block for each template and noise spectrum. `sums` has a row of `total` knots for each noise
 * spectrum, and receives the template's power up to the end of each line. */
extern "C" __global__ void knot_power(const Knot *knots, unsigned total, const Curve *curves,
                                      double spacing, const float *weights, const double *moments,
                                      unsigned length, unsigned padded, double *sums,
                                      double *power) {
    Curve curve = curves[blockIdx.x];
    Noise noise = noise_at(weights, moments, length, padded, blockIdx.y);
    sums += (size_t)blockIdx.y * total;
    for (unsigned i = curve.first + threadIdx.x; i < curve.stop; i += blockDim.x) {
        double sum = 0;
        line_walk(noise, line_at(knots, curve, i, spacing), sum, 1e300);
        sums[i] = sum;
    }
    __syncthreads();
    if (threadIdx.x == 0) {
        double sum = 0;
        for (unsigned i = curve.first; i < curve.stop; i++)
            sums[i] = sum += sums[i];
        power[blockIdx.x * gridDim.y + blockIdx.y] = sum;
    }
}

/* A block for each of `wanted`, which holds a template, a noise spectrum and a count of bands. */
extern "C" __global__ void knot_edges(const Knot *knots, unsigned total, const Curve *curves,
                                      double spacing, const float *weights, const double *moments,
                                      unsigned length, unsigned padded, const double *sums,
                                      const uint3 *wanted, unsigned width, unsigned *edges) {
    uint3 want = wanted[blockIdx.x];
    Curve curve = curves[want.x];
    Noise noise = noise_at(weights, moments, length, padded, want.y);
    sums += (size_t)want.y * total;
    for (unsigned edge = threadIdx.x; edge < width; edge += blockDim.x) {
        unsigned found = curve.kmax;
        if (edge < want.z) {
            double limit = sums[curve.stop - 1] * edge / want.z;
            unsigned i = curve.first;
            for (unsigned last = curve.stop - 1; i < last;) {
                unsigned middle = i + (last - i) / 2;
                if (sums[middle] > limit)
                    last = middle;
                else
                    i = middle + 1;
            }
            double sum = i > curve.first ? sums[i - 1] : 0;
            found = line_walk(noise, line_at(knots, curve, i, spacing), sum, limit);
        }
        edges[blockIdx.x * width + edge] = found;
    }
}
