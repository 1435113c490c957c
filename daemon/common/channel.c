#include "daemon/common/channel.h"

#include <errno.h>

#include "proto/fdpass.h"

static ChannelStatus channel_status(ssize_t size) {
    if (size == sizeof(Packet))
        return CHANNEL_OK;
    bool passing = errno == EAGAIN || errno == EINTR || errno == ENOBUFS || errno == ETOOMANYREFS;
    return size < 0 && passing ? CHANNEL_AGAIN : CHANNEL_CLOSED;
}

ChannelStatus channel_send(int channel, const Packet *packet, int fd) {
    return channel_status(fdpass_send(channel, (Str){(const char *)packet, sizeof *packet}, fd));
}

ChannelStatus channel_receive(int channel, Packet *packet, int *fd) {
    FdQueue fds = {0};
    ssize_t size = fdpass_receive(channel, packet, sizeof *packet, &fds);
    /* A peer that died with packets unread is reported first, ahead of what it had sent. */
    if (size < 0 && errno == ECONNRESET)
        size = fdpass_receive(channel, packet, sizeof *packet, &fds);
    ChannelStatus status = channel_status(size);
    *fd = status == CHANNEL_OK ? fd_queue_take(&fds) : -1;
    fd_queue_clear(&fds);
    return status;
}

void packet_set_error(Packet *packet, const Error *error) {
    packet->code = error->code;
    memcpy(packet->text, error->message, sizeof packet->text);
}

bool packet_check(const Packet *packet, Error *error) {
    ErrorCode code = packet->code < ERR_COUNT ? packet->code : ERR_INTERNAL;
    return code == ERR_NONE || fail(error, code, "%.*s", ERROR_MESSAGE_SIZE - 1, packet->text);
}

void device_info_pack(Pack *pack, const DeviceInfo *info, unsigned index, bool cpu) {
    pack_u64(pack, "index", index);
    pack_text(pack, "name", info->name);
    pack_text(pack, "kind", cpu ? "cpu" : "cuda");
    pack_text(pack, "target", info->target);
    pack_u64(pack, "memory", info->memory);
    pack_u64(pack, "multiprocessors", info->multiprocessors);
    pack_u64(pack, "driver_version", info->driver_version);
}
