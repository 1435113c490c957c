target_sources(kiln-cli PRIVATE
  bank.c lists.c rows.c ${PROJECT_SOURCE_DIR}/client/lib/correlate/batch.c)
