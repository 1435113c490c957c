#pragma once

#include "daemon/device/driver.h"

/* Fills the table from NVIDIA's driver and cuFFT. */
bool cuda_fill(Driver *driver, Error *error);
/* The folders where those may look for more of NVIDIA's libraries. The list ends with NULL. */
const char *const *cuda_library_folders(void);
