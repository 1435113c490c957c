/* Copies, fills and markers, in stream order. */
#include "daemon/device/cpu/cpu.h"

#include <stdatomic.h>

typedef struct {
    Command command;
    char *to;
    size_t size;
    const void *from;
    uint32_t word; /* a marker's value, or a fill's pattern repeated to four bytes */
} Transfer;

static CUresult transfer_submit(CUstream stream, size_t alignment, const Transfer *transfer) {
    if ((transfer->size && !transfer->to) || (uintptr_t)transfer->to % alignment)
        return CUDA_ERROR_INVALID_VALUE;
    if (!transfer->size)
        return fault_result();
    return stream_submit(stream, command_clone(&transfer->command, sizeof *transfer));
}

static void copy_run(Command *command) {
    Transfer *copy = (Transfer *)command;
    memmove(copy->to, copy->from, copy->size);
}

static CUresult copy_submit(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream) {
    if (size && !from)
        return CUDA_ERROR_INVALID_VALUE;
    return transfer_submit(stream, 1,
                           &(Transfer){{copy_run}, pointer_from(to), size, pointer_from(from)});
}

typedef struct {
    Command command;
    CUDA_MEMCPY3D copy;
} PitchedCopy;

static void pitched_copy_run(Command *command) {
    const CUDA_MEMCPY3D *copy = &((PitchedCopy *)command)->copy;
    for (size_t z = 0; z < copy->Depth; z++)
        for (size_t y = 0; y < copy->Height; y++)
            memcpy(pointer_from(copy->dstDevice + (z * copy->dstHeight + y) * copy->dstPitch),
                   pointer_from(copy->srcDevice + (z * copy->srcHeight + y) * copy->srcPitch),
                   copy->WidthInBytes);
}

/* This device has no arrays, and kiln gives a place in memory by its address alone. */
static CUresult pitched_copy_submit(const CUDA_MEMCPY3D *copy, CUstream stream) {
    if (!copy->dstDevice || !copy->srcDevice)
        return CUDA_ERROR_INVALID_VALUE;
    PitchedCopy pitched = {{pitched_copy_run}, *copy};
    return stream_submit(stream, command_clone(&pitched.command, sizeof pitched));
}

static void fill_run(Command *command) {
    Transfer *fill = (Transfer *)command;
    uint32_t pattern[1024];
    for (size_t i = 0; i < COUNT_OF(pattern); i++)
        pattern[i] = fill->word;
    for (size_t done = 0; done < fill->size; done += sizeof pattern)
        memcpy(fill->to + done, pattern, min_u64(sizeof pattern, fill->size - done));
}

static CUresult fill_submit(CUdeviceptr to, uint32_t word, size_t width, size_t count,
                            CUstream stream) {
    return transfer_submit(stream, width,
                           &(Transfer){{fill_run}, pointer_from(to), width * count, .word = word});
}

static CUresult fill_8(CUdeviceptr to, unsigned char value, size_t count, CUstream stream) {
    return fill_submit(to, value * 0x01010101U, sizeof value, count, stream);
}

static CUresult fill_16(CUdeviceptr to, unsigned short value, size_t count, CUstream stream) {
    return fill_submit(to, value * 0x00010001U, sizeof value, count, stream);
}

static CUresult fill_32(CUdeviceptr to, unsigned value, size_t count, CUstream stream) {
    return fill_submit(to, value, sizeof value, count, stream);
}

static void marker_run(Command *command) {
    Transfer *marker = (Transfer *)command;
    atomic_store((_Atomic uint32_t *)marker->to, marker->word);
}

static CUresult marker_submit(CUstream stream, CUdeviceptr to, cuuint32_t value, unsigned flags) {
    return transfer_submit(
        stream, sizeof value,
        &(Transfer){{marker_run}, pointer_from(to), sizeof value, .word = value});
}

void transfer_fill(Driver *driver) {
    driver->cuMemcpyAsync = copy_submit;
    driver->cuMemcpy3DAsync = pitched_copy_submit;
    driver->cuMemsetD8Async = fill_8;
    driver->cuMemsetD16Async = fill_16;
    driver->cuMemsetD32Async = fill_32;
    driver->cuStreamWriteValue32 = marker_submit;
}
