target_sources(kiln-worker PRIVATE axes.c description.c region.c tensor_map.c texture.c)
