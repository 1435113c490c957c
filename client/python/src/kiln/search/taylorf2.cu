/* Makes the spectra of TaylorF2 templates: f^(-7/6) exp(-i phase(f)).
 *
 * The phase reaches 1e5 radians, so it is summed in double precision and reduced to one turn
 * before it becomes a float. The powers of f cost more than that sum, so each thread keeps one
 * bin and goes through a run of templates. */

constexpr int POWERS = 8, TERMS = POWERS + 2;

/* The layout of CHIRP in _taylorf2.py. The terms are in turns. */
struct __align__(16) Chirp {
    double terms[TERMS];
    unsigned kmin, kmax;
};

/* Bins outside a template's band keep their bytes. The amplitude of bin k is taken at bin
 * k + amplitude_shift. */
extern "C" __global__ void make_chirps(float2 *rows, unsigned length, const Chirp *chirps,
                                       unsigned count, unsigned run, double delta_f,
                                       unsigned amplitude_shift) {
    unsigned k = blockIdx.x * blockDim.x + threadIdx.x;
    if (k == 0 || k >= length)
        return;

    double f = k * delta_f, root = cbrt(f), basis[TERMS];
    basis[0] = root / (f * f);
    for (int i = 1; i < POWERS; i++)
        basis[i] = basis[i - 1] * root;
    basis[POWERS] = log(f);
    basis[POWERS + 1] = basis[POWERS] * root;
    float amplitude = powf((k + amplitude_shift) * delta_f, -7.0f / 6);

    unsigned first = blockIdx.y * run, stop = min(first + run, count);
#pragma unroll 4
    for (unsigned t = first; t < stop; t++) {
        const Chirp chirp = chirps[t];
        if (k < chirp.kmin || k >= chirp.kmax)
            continue;
        double turns = 0;
        for (int i = 0; i < TERMS; i++)
            turns += chirp.terms[i] * basis[i];
        float sine, cosine;
        __sincosf((float)(turns - rint(turns)) * 6.283185307f, &sine, &cosine);
        rows[(size_t)t * length + k] = make_float2(amplitude * cosine, -amplitude * sine);
    }
}
