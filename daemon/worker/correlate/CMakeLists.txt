target_sources(kiln-worker PRIVATE
  band_sums.c callbacks.c correlate.c correlate_time.c fft.c from_knots.c inputs.c lists.c norms.c
  output.c pairs.c samples.c)
