#include "daemon/device/cuda/load.h"

#include <dlfcn.h>
#include <libgen.h>
#include <link.h>
#include <stdio.h>

#include "daemon/common/paths.h"

enum { CUDA_VERSION_MIN = 13000, FOLDERS_MAX = 64 };

#define DRIVER_REMEDY "install release 580 or later"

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

static const char *folders[FOLDERS_MAX + 1];

const char *const *cuda_library_folders(void) {
    return folders;
}

static void folders_add(const char *folder) {
    size_t count = 0;
    while (folders[count])
        count++;
    if (count < FOLDERS_MAX)
        folders[count] = strdup(folder);
}

/*
 * The driver opens more of its libraries by name when it needs them, its PTX compiler among them.
 * They lie beside it or on $LD_LIBRARY_PATH, which in a container need not be under /usr.
 */
static void folders_note_driver(void *cuda) {
    const struct link_map *loaded = NULL;
    char path[PATH_MAX];
    if (dlinfo(cuda, RTLD_DI_ORIGIN, path) == 0)
        folders_add(path);
    if (dlinfo(cuda, RTLD_DI_LINKMAP, &loaded) == 0 && realpath(loaded->l_name, path))
        folders_add(dirname(path));
    const char *variable = getenv("LD_LIBRARY_PATH");
    CLEANUP(pointer_free) char *list = variable ? strdup(variable) : NULL;
    for (char *rest = list, *folder; (folder = strsep(&rest, ":"));)
        folders_add(folder);
}

static bool driver_fill(Driver *driver, Error *error) {
    /* kiln loads kernels itself, at the gate. */
    setenv("CUDA_MODULE_LOADING", "LAZY", 1);
    /*
     * Under MPS one worker's fault would end all the others. A pipe folder that cannot exist is
     * NVIDIA's way to pass a running server by.
     */
    setenv("CUDA_MPS_PIPE_DIRECTORY", "/dev/null/no-mps", 1);

    void *cuda = dlopen("libcuda.so.1", RTLD_NOW);
    if (!cuda)
        return fail(error, ERR_NO_DEVICE, "the NVIDIA driver is not installed (%s); " DRIVER_REMEDY,
                    dlerror());
    const char *missing = entries_fill(driver, cuda, driver_required);
    /* An older driver may have every function and still not run CUDA 13's code. */
    int version = 0;
    if (driver->cuDriverGetVersion && driver->cuDriverGetVersion(&version) == CUDA_SUCCESS &&
        version < CUDA_VERSION_MIN)
        return fail(error, ERR_NO_DEVICE,
                    "the NVIDIA driver supports CUDA %d.%d, and kiln needs 13.0; " DRIVER_REMEDY,
                    version / 1000, version % 1000 / 10);
    if (missing)
        return fail(error, ERR_NO_DEVICE, "the NVIDIA driver lacks %s; " DRIVER_REMEDY, missing);
    entries_fill(driver, cuda, driver_optional);
    folders_note_driver(cuda);
    return true;
}

/* cuFFT opens these by name to link callbacks. Loading them first makes it find the toolkit's. */
static bool linker_load(const Toolkit *toolkit, Error *error) {
    void *nvrtc = paths_open_library(toolkit, "libnvrtc.so.13", error);
    int (*get_version)(int *, int *) = nvrtc ? dlsym(nvrtc, "nvrtcVersion") : NULL;
    int major = 0;
    int minor = 0;
    if (!get_version || get_version(&major, &minor) != 0)
        return false;
    char builtins[64];
    snprintf(builtins, sizeof builtins, "libnvrtc-builtins.so.%d.%d", major, minor);
    return paths_open_library(toolkit, builtins, error) &&
           paths_open_library(toolkit, "libnvJitLink.so.13", error);
}

static bool fft_fill(Driver *driver, Error *error) {
    Toolkit toolkit;
    void *fft = paths_toolkit(&toolkit, error)
                    ? paths_open_library(&toolkit, "libcufft.so.12", error)
                    : NULL;
    if (!fft)
        return false;
    const char *missing = entries_fill(driver, fft, fft_required);
    if (missing)
        return fail(error, ERR_NO_DEVICE, "cuFFT lacks %s", missing);
    Error ignored = {0};
    if (linker_load(&toolkit, &ignored))
        entries_fill(driver, fft, fft_optional);
    folders_add(toolkit.lib);
    return true;
}

bool cuda_fill(Driver *driver, Error *error) {
    return driver_fill(driver, error) && fft_fill(driver, error);
}
