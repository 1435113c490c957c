#include "daemon/device/cuda/host.h"

enum { COMPUTE_CAPABILITY_MIN = 75 };

static const char *start_remedy(CUresult result) {
    switch (result) {
    case CUDA_ERROR_NO_DEVICE:
        return "check 'nvidia-smi' and $CUDA_VISIBLE_DEVICES, and in a container pass the GPU in";
    case CUDA_ERROR_STUB_LIBRARY:
        return "take the toolkit's folder of stubs out of $LD_LIBRARY_PATH";
    case CUDA_ERROR_SYSTEM_DRIVER_MISMATCH:
        return "the driver's library and its kernel module differ, as after an upgrade; reboot";
    default:
        return "check 'nvidia-smi', and create the device nodes with 'nvidia-modprobe -u -c 0'";
    }
}

bool cuda_host_start(Error *error) {
    CUresult result = cu.cuInit(0);
    if (result == CUDA_SUCCESS)
        return true;
    const char *text = NULL;
    cu.cuGetErrorString(result, &text);
    return fail(error, ERR_NO_DEVICE, "the NVIDIA driver does not start: %s (error %d); %s",
                text ? text : "an unknown error", result, start_remedy(result));
}

/* -1 if the driver does not say. */
static int attribute(CUdevice gpu, CUdevice_attribute name) {
    int value = 0;
    return cu.cuDeviceGetAttribute(&value, name, gpu) == CUDA_SUCCESS ? value : -1;
}

bool cuda_host_check(CUdevice gpu, Error *error) {
    int major = attribute(gpu, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
    int minor = attribute(gpu, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
    if (10 * major + minor < COMPUTE_CAPABILITY_MIN)
        return fail(error, ERR_NO_DEVICE,
                    "the GPU has compute capability %d.%d; CUDA 13 needs 7.5 (Turing) or later",
                    major, minor);
    int mode = attribute(gpu, CU_DEVICE_ATTRIBUTE_COMPUTE_MODE);
    if (mode == CU_COMPUTEMODE_EXCLUSIVE_PROCESS)
        return fail(error, ERR_NO_DEVICE,
                    "the GPU is in exclusive-process mode, and kiln needs a process for each "
                    "worker and spare; stop any MPS server and run 'sudo nvidia-smi -c DEFAULT'");
    if (mode == CU_COMPUTEMODE_PROHIBITED)
        return fail(error, ERR_NO_DEVICE,
                    "the GPU's compute mode prohibits all work; run 'sudo nvidia-smi -c DEFAULT'");
    if (!attribute(gpu, CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM))
        return fail(error, ERR_NO_DEVICE, CUDA_HOST_POINTERS_DIFFER);
    if (!attribute(gpu, CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED))
        return fail(error, ERR_NO_DEVICE,
                    "the GPU cannot share memory through file descriptors, as under WSL2 and on "
                    "some virtual GPUs; run kiln on Linux with the GPU passed through whole");
    return true;
}
