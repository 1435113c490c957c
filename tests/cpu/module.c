#include "tests/cpu/module.h"

#include <dlfcn.h>

Driver cu;

void module_open(void) {
    char path[PATH_MAX];
    program_path(path, "../libexec/kiln/" CPU_DEVICE_MODULE);
    void *library = dlopen(path, RTLD_NOW);
    check(library, "%s", dlerror());
    DriverFill *fill = (DriverFill *)dlsym(library, CPU_DEVICE_ENTRY);
    check(fill, "%s", dlerror());
    fill(&cu);
    cu_ok(cu.cuInit(0));
}

CUstream module_stream(void) {
    CUstream stream;
    cu_ok(cu.cuStreamCreateWithPriority(&stream, CU_STREAM_NON_BLOCKING, 0));
    return stream;
}
