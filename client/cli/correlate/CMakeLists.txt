target_sources(kiln-cli PRIVATE
  bank.c lists.c main.c peaks.c rows.c search.c ${PROJECT_SOURCE_DIR}/client/lib/correlate/batch.c)
