/* Reads the declarations of a PTX module: its kernels and its variables. It checks nothing. */
#pragma once

#include "proto/param.h"

typedef struct {
    uint32_t size, alignment;
    ParamKind kind;
} PtxParameter;

typedef struct {
    Str symbol;
    PtxParameter *parameters;
    size_t parameter_count;
} PtxKernel;

/* A .global or .const variable that the module defines, compiler-made ones included. */
typedef struct {
    Str symbol;
    uint64_t size;
    bool constant, managed;
} PtxVariable;

/* Start it as {0}. It borrows from the text. */
typedef struct {
    Str target; /* such as "sm_90" */
    PtxKernel *kernels;
    PtxVariable *variables;
    size_t kernel_count, variable_count;
    bool prints;
} PtxModule;

/* Whether the text begins, comments aside, as PTX must. */
bool ptx_recognize(Str text);
/* Adds what `text` declares to `module`. It fails only for want of memory. */
bool ptx_inspect(Str text, PtxModule *module, Error *error);
void ptx_module_free(PtxModule *module);
