/* Inverse DFTs of any short length, in registers. Their factors are constants of the program. */

/* cos(2π · turns), for turns in [-1, 1], by its series. */
INLINE constexpr double cosine(double turns) {
    double angle = 6.283185307179586 * turns, term = 1, sum = 1;
    for (int power = 2; power <= 40; power += 2) {
        term *= -angle * angle / (power * (power - 1));
        sum += term;
    }
    return sum;
}

/* exp(2πi · k / RADIX) */
template <int RADIX> struct Roots { float re[RADIX], im[RADIX]; };

template <int RADIX> INLINE constexpr Roots<RADIX> roots_of() {
    Roots<RADIX> roots = {};
    for (int k = 0; k < RADIX; k++) {
        roots.re[k] = cosine((double)k / RADIX);
        roots.im[k] = cosine((double)k / RADIX - 0.25);
    }
    return roots;
}

template <int RADIX> INLINE float2 times_root(float2 z, int k) {
    constexpr Roots<RADIX> ROOTS = roots_of<RADIX>();
    return k == 0           ? z
           : 4 * k == RADIX ? times_i(z)
                            : times(z, make_float2(ROOTS.re[k], ROOTS.im[k]));
}

/* Points k and RADIX - k go in together, and come out together. */
template <int RADIX> INLINE void prime_dft(float2 (&x)[RADIX]) {
    constexpr Roots<RADIX> ROOTS = roots_of<RADIX>();
    float2 first = x[0], sums[RADIX / 2 + 1], differences[RADIX / 2 + 1];
#pragma unroll
    for (int k = 1; k <= RADIX / 2; k++) {
        sums[k] = plus(x[k], x[RADIX - k]);
        differences[k] = minus(x[k], x[RADIX - k]);
        x[0] = plus(x[0], sums[k]);
    }
#pragma unroll
    for (int j = 1; j <= RADIX / 2; j++) {
        float2 even = plus(first, scaled(sums[1], ROOTS.re[j]));
        float2 odd = scaled(differences[1], ROOTS.im[j]);
#pragma unroll
        for (int k = 2; k <= RADIX / 2; k++) {
            even = plus(even, scaled(sums[k], ROOTS.re[j * k % RADIX]));
            odd = plus(odd, scaled(differences[k], ROOTS.im[j * k % RADIX]));
        }
        x[j] = plus(even, times_i(odd));
        x[RADIX - j] = minus(even, times_i(odd));
    }
}

/* A factor that shares no prime with the rest, if there is one. A prime gives itself. */
INLINE constexpr int factor_of(int radix) {
    int prime = 2, power = 1;
    while (radix % prime)
        prime++;
    while (radix % (power * prime) == 0)
        power *= prime;
    return power < radix ? power : radix % 8 == 0 ? 4 : prime;
}

/* Coprime factors need no twiddles between them (Good and Thomas). */
template <int RADIX> INLINE void short_dft(float2 (&x)[RADIX]) {
    constexpr int A = factor_of(RADIX), B = RADIX / A;
    if constexpr (RADIX == 2) {
        float2 sum = plus(x[0], x[1]);
        x[1] = minus(x[0], x[1]);
        x[0] = sum;
    } else if constexpr (B == 1) {
        prime_dft(x);
    } else {
        constexpr bool COPRIME = A % B && B % A;
        float2 rows[B][A], columns[A][B];
#pragma unroll
        for (int b = 0; b < B; b++) {
#pragma unroll
            for (int a = 0; a < A; a++)
                rows[b][a] = x[(a * B + b * (COPRIME ? A : 1)) % RADIX];
            short_dft(rows[b]);
        }
#pragma unroll
        for (int a = 0; a < A; a++) {
#pragma unroll
            for (int b = 0; b < B; b++)
                columns[a][b] = times_root<RADIX>(rows[b][a], COPRIME ? 0 : a * b);
            short_dft(columns[a]);
        }
#pragma unroll
        for (int j = 0; j < RADIX; j++)
            x[j] = columns[j % A][COPRIME ? j % B : j / A];
    }
}

/*
 * As prime_dft, shared by two neighbouring lanes: one takes the real parts and one the imaginary.
 * load(k) gives this lane's part of an input, and store(j, part) takes its part of an output.
 */
template <int RADIX, typename Load, typename Store>
INLINE void wide_dft(bool imaginary, Load load, Store store) {
    constexpr Roots<RADIX> ROOTS = roots_of<RADIX>();
    float first = load(0), total = first, sums[RADIX / 2 + 1], differences[RADIX / 2 + 1];
#pragma unroll
    for (int k = 1; k <= RADIX / 2; k++) {
        float a = load(k), b = load(RADIX - k);
        sums[k] = a + b;
        differences[k] = imaginary ? b - a : a - b;
        total += sums[k];
    }
    __syncwarp();
    store(0, total);
#pragma unroll
    for (int j = 1; j <= RADIX / 2; j++) {
        float even = first, odd = 0;
#pragma unroll
        for (int k = 1; k <= RADIX / 2; k++) {
            even += sums[k] * ROOTS.re[j * k % RADIX];
            odd += differences[k] * ROOTS.im[j * k % RADIX];
        }
        odd = __shfl_xor_sync(ALL_LANES, odd, 1);
        store(j, even + odd);
        store(RADIX - j, even - odd);
    }
}
