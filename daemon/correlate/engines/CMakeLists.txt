target_sources(kiln_correlate PRIVATE
  ../chirp.c ../engine.c ../fused.c ../library.c ../mixed.c)
