#pragma once

#include "daemon/device/driver.h"

/* Fills the table from NVIDIA's driver and cuFFT. */
bool cuda_fill(Driver *driver, Error *error);
