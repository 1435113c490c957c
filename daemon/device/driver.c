#include "daemon/device/driver.h"

#include <dlfcn.h>

#include "daemon/common/paths.h"
#include "daemon/device/cuda/load.h"

Driver cu;

static bool cpu_fill(Driver *driver, Error *error) {
    char path[PATH_MAX];
    if (!paths_libexec(CPU_DEVICE_MODULE, path, error))
        return fail_within(error, "the CPU device is not installed");
    void *module = dlopen(path, RTLD_NOW);
    DriverFill *fill = module ? (DriverFill *)dlsym(module, CPU_DEVICE_ENTRY) : NULL;
    if (!fill)
        return fail(error, ERR_NO_DEVICE, "cannot load the CPU device: %s", dlerror());
    fill(driver);
    return true;
}

bool driver_load(bool cpu, Error *error) {
    return cpu ? cpu_fill(&cu, error) : cuda_fill(&cu, error);
}
