/*
 * The seam between kiln and a device: the CUDA driver and cuFFT entry points that kiln uses, with
 * NVIDIA's own names and types. cuda/ fills the table from NVIDIA's libraries and cpu/ from its own
 * code. An optional entry may be NULL, which gives `unsupported`.
 */
#pragma once

#include <cuda.h>
#include <cufftXt.h>

#include "proto/error.h"

// clang-format off
#define DRIVER_REQUIRED(X) \
    X(cuInit) X(cuDriverGetVersion) X(cuGetErrorName) X(cuGetErrorString) \
    X(cuDeviceGetCount) X(cuDeviceGet) X(cuDeviceGetName) X(cuDeviceGetAttribute) \
    X(cuDevicePrimaryCtxRetain) X(cuCtxSetCurrent) X(cuCtxGetLimit) X(cuCtxSetLimit) \
    X(cuCtxGetStreamPriorityRange) X(cuMemGetInfo) \
    X(cuMemAddressReserve) X(cuMemAddressFree) \
    X(cuMemCreate) X(cuMemRelease) X(cuMemMap) X(cuMemUnmap) \
    X(cuMemSetAccess) X(cuMemExportToShareableHandle) X(cuMemImportFromShareableHandle) \
    X(cuMemHostRegister) X(cuMemHostUnregister) X(cuMemHostGetDevicePointer) \
    X(cuMemcpyAsync) X(cuMemcpy3DAsync) \
    X(cuMemsetD8Async) X(cuMemsetD16Async) X(cuMemsetD32Async) \
    X(cuStreamCreateWithPriority) X(cuStreamQuery) X(cuStreamSynchronize) X(cuStreamWaitEvent) \
    X(cuStreamWriteValue32) \
    X(cuEventCreate) X(cuEventDestroy) X(cuEventRecord) X(cuEventElapsedTime) \
    X(cuModuleLoadData) X(cuModuleUnload) X(cuModuleGetFunction) X(cuModuleGetGlobal) \
    X(cuFuncGetAttribute) X(cuFuncSetAttribute) X(cuFuncGetParamInfo) X(cuLaunchKernel)

#define DRIVER_OPTIONAL(X) \
    X(cuFuncLoad) \
    X(cuLaunchKernelEx) X(cuOccupancyMaxPotentialBlockSize) \
    X(cuOccupancyMaxActiveBlocksPerMultiprocessor) \
    X(cuMemAllocManaged) X(cuMemFree) X(cuMemAdvise) X(cuMemPrefetchAsync) \
    X(cuMemRangeGetAttribute) X(cuPointerGetAttribute) X(cuPointerSetAttribute) \
    X(cuGraphCreate) X(cuGraphDestroy) X(cuGraphAddKernelNode) X(cuGraphInstantiateWithFlags) \
    X(cuGraphExecKernelNodeSetParams) X(cuGraphExecDestroy) X(cuGraphLaunch) \
    X(cuGraphAddBatchMemOpNode) X(cuGraphExecBatchMemOpNodeSetParams) \
    X(cuImportExternalMemory) X(cuDestroyExternalMemory) \
    X(cuExternalMemoryGetMappedMipmappedArray) X(cuMipmappedArrayCreate) \
    X(cuMipmappedArrayDestroy) X(cuMipmappedArrayGetLevel) \
    X(cuMipmappedArrayGetMemoryRequirements) X(cuTexObjectCreate) X(cuTexObjectDestroy) \
    X(cuSurfObjectCreate) X(cuSurfObjectDestroy) X(cuTensorMapEncodeTiled) \
    X(cuDeviceGetGraphMemAttribute) X(cuDeviceSetGraphMemAttribute) \
    X(cuCoredumpGetAttribute) X(cuCoredumpSetAttribute) X(cuDevicePrimaryCtxSetFlags)

#define FFT_REQUIRED(X) \
    X(cufftCreate) X(cufftDestroy) X(cufftSetAutoAllocation) X(cufftMakePlanMany64) \
    X(cufftSetWorkArea) X(cufftSetStream) X(cufftXtExec)

#define FFT_OPTIONAL(X) X(cufftXtSetJITCallback)
// clang-format on

#define DRIVER_MEMBER(name) __typeof__(name) *name; // NOLINT(bugprone-macro-parentheses)

typedef struct {
    DRIVER_REQUIRED(DRIVER_MEMBER)
    DRIVER_OPTIONAL(DRIVER_MEMBER)
    FFT_REQUIRED(DRIVER_MEMBER)
    FFT_OPTIONAL(DRIVER_MEMBER)
} Driver;

/* This process's table, filled once by driver_load before any thread starts. */
extern Driver cu;

/* The one symbol that the CPU device's module exports. */
typedef void DriverFill(Driver *driver);
#define CPU_DEVICE_MODULE "kiln-cpu.so"
#define CPU_DEVICE_ENTRY "kiln_cpu_fill"

bool driver_load(bool cpu, Error *error);
