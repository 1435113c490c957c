/* What the compiler made of a job, fetched through the supervisor's cache. */
#pragma once

#include "daemon/common/build.h"
#include "proto/message.h"

typedef struct {
    uint8_t key[BUILD_KEY_SIZE];
    Str bytes;
    Document document;
    ArtifactFields fields;
    bool cached;
} Artifact;

/* Runs a job (see build.h). A failed build leaves its log in the Error. 0 is the default timeout.
 */
bool artifact_build(const Pack *job, uint32_t timeout_ms, Artifact **artifact, Error *error);
/* The same for one source. `options` is NULL-terminated; without `load` there is no image. */
bool artifact_compile(Str source, const char *const *options, bool load, Artifact **artifact,
                      Error *error);
/* Copies an artifact's bytes. */
bool artifact_from(const uint8_t key[BUILD_KEY_SIZE], Str bytes, Artifact **artifact, Error *error);
/* Accepts NULL. */
void artifact_free(Artifact *artifact);

/* Opens a job's map; the second also opens its one input's. pack_finish ends the job. */
void job_begin(Pack *job, const char *action, bool load);
void job_begin_source(Pack *job, Str source, bool load);
