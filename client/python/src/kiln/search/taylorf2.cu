/* Makes the spectra of TaylorF2 templates: f^(-7/6) exp(-i phase(f)).
 *
 * The phase reaches 1e5 radians, so it is summed in double precision and reduced to one turn
 * before it becomes a float. A thread keeps a few bins and goes through a run of templates, which
 * shares the roots and logarithms among templates and the loads of coefficients among bins. */

constexpr int POWERS = 8, BINS = 4;

/* The layout of CHIRP in _taylorf2.py. The coefficients are in turns. */
struct __align__(16) Chirp {
    double powers[POWERS], logs[2];
    unsigned kmin, kmax;
};

struct Bin {
    unsigned k;
    float amplitude;
    double root, log_f, leading; /* f^(1/3), ln f and f^(-5/3) */
};

__device__ inline float2 chirp_at(const Chirp &chirp, const Bin &bin) {
    double series = chirp.powers[POWERS - 1];
#pragma unroll
    for (int i = POWERS - 2; i >= 0; i--)
        series = series * bin.root + chirp.powers[i];
    double turns = series * bin.leading + (chirp.logs[0] + chirp.logs[1] * bin.root) * bin.log_f;
    float sine, cosine;
    __sincosf((float)(turns - rint(turns)) * 6.283185307f, &sine, &cosine);
    return make_float2(bin.amplitude * cosine, -bin.amplitude * sine);
}

/* Bins outside a template's band keep their bytes. The amplitude of bin k is taken at bin
 * k + amplitude_shift. */
extern "C" __global__ void make_chirps(float2 *__restrict__ rows, unsigned length,
                                       const Chirp *__restrict__ chirps, unsigned count,
                                       unsigned run, double delta_f, unsigned amplitude_shift) {
    Bin bins[BINS];
#pragma unroll
    for (int i = 0; i < BINS; i++) {
        unsigned k = (blockIdx.x * BINS + i) * blockDim.x + threadIdx.x;
        double f = k * delta_f, root = cbrt(f);
        float amplitude = powf((k + amplitude_shift) * delta_f, -7.0f / 6);
        bins[i] = {k, amplitude, root, log(f), root / (f * f)};
    }
    unsigned first = blockIdx.y * run, stop = min(first + run, count);
    for (unsigned t = first; t < stop; t++) {
        const Chirp chirp = chirps[t];
#pragma unroll
        for (int i = 0; i < BINS; i++) {
            float2 h = chirp_at(chirp, bins[i]);
            if (bins[i].k >= chirp.kmin && bins[i].k < chirp.kmax)
                rows[(size_t)t * length + bins[i].k] = h;
        }
    }
}
