#include "daemon/correlate/program.h"

#include <inttypes.h>
#include <stdio.h>

#include "daemon/correlate/kernels/params.h"
#include "daemon/correlate/sizes.h"

static void program_destroy(Warm *warm) {
    Program *program = CONTAINER_OF(warm, Program, warm);
    module_release(program->module, warm->fence.stream);
    free(program);
}

static const WarmKind PROGRAM = {program_destroy};

Program *program_take(Str key, Stream *stream) {
    Warm *warm = warm_take(&PROGRAM, key.data, key.size, stream);
    return warm ? CONTAINER_OF(warm, Program, warm) : NULL;
}

bool program_add(Str key, Artifact *artifact, Stream *stream, Program **program, Error *error) {
    Module *module = NULL;
    if (!module_acquire(artifact, stream, &module, error))
        return false;
    *program = calloc(1, sizeof **program);
    if (!*program) {
        module_release(module, stream);
        return fail_memory(error);
    }
    (*program)->module = module;
    warm_insert(&(*program)->warm, &PROGRAM, key.data, key.size, !module->global_count, stream);
    return true;
}

bool program_acquire(const char *source, const Macro *macros, size_t count, Stream *stream,
                     Program **program, Error *error) {
    uint64_t values[MACROS_MAX + 1] = {(uintptr_t)source};
    for (size_t i = 0; i < count; i++)
        values[i + 1] = macros[i].value;
    Str key = {(const char *)values, sizeof values};
    if ((*program = program_take(key, stream)))
        return true;
    char texts[MACROS_MAX][48];
    const char *options[MACROS_MAX + 2] = {"-w"};
    for (size_t i = 0; i < count; i++) {
        snprintf(texts[i], sizeof texts[i], "-D%s=%" PRIu64, macros[i].name, macros[i].value);
        options[i + 1] = texts[i];
    }
    Artifact *artifact = NULL;
    return artifact_of_source(stream_task(stream), str_from(source), options, true, &artifact,
                              error) &&
           program_add(key, artifact, stream, program, error);
}

void program_release(Program *program, Stream *stream) {
    if (program)
        warm_put(&program->warm, stream);
}

bool program_launch(const Program *program, ProgramLaunch launch, Stream *stream, Error *error) {
    Kernel *kernel = NULL;
    void *parameters[] = {(void *)launch.parameter};
    return module_find_kernel(program->module, str_from(launch.kernel), &kernel, error) &&
           kernel_allow_shared(kernel, launch.shared, error) &&
           stream_begin(stream, launch.blame ? launch.blame : launch.kernel, error) &&
           device_check(cu.cuLaunchKernel(kernel->function, (unsigned)launch.blocks, 1, 1,
                                          launch.threads, 1, 1, launch.shared,
                                          stream_handle(stream), parameters, NULL),
                        "launch a kernel", error);
}

bool program_run(const char *source, const char *kernel, uint64_t threads, const void *params,
                 Stream *stream, Error *error) {
    Program *program = NULL;
    ProgramLaunch launch = {.kernel = kernel,
                            .blocks = divide_up(threads, HELPER_THREADS),
                            .threads = HELPER_THREADS,
                            .parameter = params};
    bool ok = program_acquire(source, NULL, 0, stream, &program, error) &&
              program_launch(program, launch, stream, error);
    program_release(program, stream);
    return ok;
}
