target_sources(kiln-worker PRIVATE band_sums.c correlate.c fft.c fields.c)
