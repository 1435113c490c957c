/* What the compiler made of a build, fetched through the supervisor's cache. */
#pragma once

#include "daemon/common/build.h"
#include "daemon/runtime/task.h"
#include "proto/message.h"

typedef struct {
    uint8_t key[BUILD_KEY_SIZE];
    Str bytes;
    Document document;
    ArtifactFields fields;
    bool cached;
} Artifact;

/* Runs a build (see build.h). A failed build leaves its log in the Error. 0 is the default timeout.
 */
bool artifact_of_build(Task *task, const Pack *build, uint32_t timeout_ms, Artifact **artifact,
                       Error *error);
/* The same for one source. `options` is NULL-terminated; without `load` there is no image. */
bool artifact_of_source(Task *task, Str source, const char *const *options, bool load,
                        Artifact **artifact, Error *error);
/* Copies an artifact's bytes. */
bool artifact_from(const uint8_t key[BUILD_KEY_SIZE], Str bytes, Artifact **artifact, Error *error);
/* Accepts NULL. */
void artifact_free(Artifact *artifact);

/* Opens a build's map; the second also opens its one input's. pack_finish ends the build. */
void build_begin(Pack *build, const char *action, bool load);
void build_begin_source(Pack *build, Str source, bool load);
