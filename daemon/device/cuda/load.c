#include "daemon/device/cuda/load.h"

#include <dlfcn.h>

#include "daemon/common/paths.h"

typedef struct {
    const char *symbol;
    size_t offset;
} Entry;

/* The headers map most names to versioned symbols; expanding the name first finds those. */
#define QUOTED(symbol) #symbol
#define ENTRY(name) {QUOTED(name), offsetof(Driver, name)},

static const Entry driver_required[] = {DRIVER_REQUIRED(ENTRY){0}};
static const Entry driver_optional[] = {DRIVER_OPTIONAL(ENTRY){0}};
static const Entry fft_required[] = {FFT_REQUIRED(ENTRY){0}};
static const Entry fft_optional[] = {FFT_OPTIONAL(ENTRY){0}};

/* Returns the first symbol that is missing, or NULL. */
static const char *entries_fill(Driver *driver, void *library, const Entry *entry) {
    const char *missing = NULL;
    for (; entry->symbol; entry++) {
        void *function = dlsym(library, entry->symbol);
        memcpy((char *)driver + entry->offset, &function, sizeof function);
        if (!function && !missing)
            missing = entry->symbol;
    }
    return missing;
}

bool cuda_fill(Driver *driver, Error *error) {
    /* kiln loads kernels itself, at the gate. */
    setenv("CUDA_MODULE_LOADING", "LAZY", 1);

    void *cuda = dlopen("libcuda.so.1", RTLD_NOW);
    if (!cuda)
        return fail(error, ERR_NO_DEVICE, "the NVIDIA driver is not installed (%s)", dlerror());
    const char *missing = entries_fill(driver, cuda, driver_required);
    if (missing)
        return fail(error, ERR_NO_DEVICE, "the NVIDIA driver lacks %s; CUDA 13 needs release 580",
                    missing);
    entries_fill(driver, cuda, driver_optional);

    Toolkit toolkit;
    void *fft = paths_toolkit(&toolkit, error)
                    ? paths_open_library(&toolkit, "libcufft.so.12", error)
                    : NULL;
    if (!fft)
        return false;
    missing = entries_fill(driver, fft, fft_required);
    if (missing)
        return fail(error, ERR_NO_DEVICE, "cuFFT lacks %s", missing);
    /* cuFFT opens these by name to link callbacks; loading them now makes it find the toolkit's. */
    Error ignored = {0};
    if (paths_open_library(&toolkit, "libnvJitLink.so.13", &ignored) &&
        paths_open_library(&toolkit, "libnvrtc.so.13", &ignored))
        entries_fill(driver, fft, fft_optional);
    return true;
}
