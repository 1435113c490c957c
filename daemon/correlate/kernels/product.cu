/* kiln's own load callback: the product for rows of N bins, from a Recipe for each. */

template <u32 N>
__device__ float2 product(void *recipes, unsigned long long offset, void *, void *) {
    u32 k = (u32)offset % N;
    const Recipe *recipe = (const Recipe *)recipes + (u32)offset / N;
    uint4 band = __ldg((const uint4 *)&recipe->from);
    ulonglong2 rows = __ldg((const ulonglong2 *)&recipe->h);
    float2 h = make_float2(0, 0), s = h;
    if (k - band.x < band.y) {
        h = __ldg((const float2 *)rows.x + k);
        s = __ldg((const float2 *)rows.y + k);
    }
    float scale = __uint_as_float(band.z);
    return make_float2((h.x * s.x + h.y * s.y) * scale, (h.x * s.y - h.y * s.x) * scale);
}
