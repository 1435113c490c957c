find_package(Threads REQUIRED)
target_sources(kiln PRIVATE bank.c batch.c calls.c copier.c)
target_link_libraries(kiln PRIVATE Threads::Threads)
