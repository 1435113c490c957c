#include "daemon/supervisor/registry/journal.h"

#include <endian.h>
#include <sys/stat.h>

#include "daemon/common/memfile.h"

#define JOURNAL_MAGIC "kilnreg"
enum { JOURNAL_VERSION = 1 };

typedef struct {
    char magic[7];
    uint8_t version;
    uint64_t size;
    uint8_t checksum[DIGEST_SIZE];
} Header;

_Static_assert(sizeof(Header) == 48, "the header is stored");

static bool checksum_advance(uint8_t checksum[DIGEST_SIZE], Str record) {
    const Str parts[] = {{(const char *)checksum, DIGEST_SIZE}, record};
    return digest_parts(parts, COUNT_OF(parts), checksum);
}

static bool header_write(const Journal *journal) {
    Header header = {.version = JOURNAL_VERSION, .size = htole64(journal->size)};
    memcpy(header.magic, JOURNAL_MAGIC, sizeof header.magic);
    memcpy(header.checksum, journal->checksum, DIGEST_SIZE);
    return file_write_at(journal->fd, (Str){(const char *)&header, sizeof header}, 0);
}

bool journal_create(Journal *journal, Error *error) {
    *journal = (Journal){.fd = memfile_create("kiln-registry", 0, error)};
    journal->is_open = journal->fd >= 0;
    return journal->is_open;
}

void journal_close(Journal *journal, Store *store) {
    store_drop(store, &journal->kept);
    if (journal->is_open)
        close(journal->fd);
    *journal = (Journal){0};
}

static bool record_write(Journal *journal, Str record) {
    uint32_t size = htole32((uint32_t)record.size);
    uint64_t offset = sizeof(Header) + journal->size;
    journal->size += sizeof size + record.size;
    return file_write_at(journal->fd, (Str){(const char *)&size, sizeof size}, offset) &&
           file_write_at(journal->fd, record, offset + sizeof size) &&
           checksum_advance(journal->checksum, record) && header_write(journal);
}

void journal_append(Journal *journal, Pack *record) {
    pack_finish(record);
    if (journal->is_open && !journal->failed)
        journal->failed = record->failed || !record_write(journal, pack_bytes(record));
    pack_free(record);
}

bool journal_next(Str *records, Str *record) {
    uint32_t size = 0;
    if (records->size < sizeof size)
        return false;
    memcpy(&size, records->data, sizeof size);
    size = le32toh(size);
    if (size > records->size - sizeof size)
        return false;
    *record = (Str){records->data + sizeof size, size};
    *records = (Str){record->data + size, records->size - sizeof size - size};
    return true;
}

static bool header_read(int fd, Header *header, Error *error) {
    struct stat status;
    if (fstat(fd, &status) < 0 || pread(fd, header, sizeof *header, 0) != sizeof *header ||
        memcmp(header->magic, JOURNAL_MAGIC, sizeof header->magic) != 0)
        return fail(error, ERR_INTERNAL, "the registry is damaged: it lacks its header");
    if (header->version != JOURNAL_VERSION)
        return fail(error, ERR_UNSUPPORTED,
                    "the registry is damaged, or from a later release: its version is %u, not %d",
                    header->version, JOURNAL_VERSION);
    header->size = le64toh(header->size);
    return header->size <= (uint64_t)status.st_size - sizeof *header ||
           fail(error, ERR_INTERNAL, "the registry is damaged: it is cut short");
}

static bool records_check(Str records, const Header *header, Error *error) {
    uint8_t checksum[DIGEST_SIZE] = {0};
    for (Str record; journal_next(&records, &record);)
        if (!checksum_advance(checksum, record))
            return fail_memory(error);
    return (!records.size && memcmp(checksum, header->checksum, DIGEST_SIZE) == 0) ||
           fail(error, ERR_INTERNAL, "the registry is damaged: its checksum is wrong");
}

char *journal_read(int fd, Str *records, Error *error) {
    Header header;
    if (!header_read(fd, &header, error))
        return NULL;
    char *bytes = malloc(header.size + 1);
    *records = (Str){bytes, header.size};
    if (!bytes || pread(fd, bytes, header.size, sizeof header) != (ssize_t)header.size)
        error_set_errno(error, "read the registry");
    else if (records_check(*records, &header, error))
        return bytes;
    free(bytes);
    return NULL;
}
