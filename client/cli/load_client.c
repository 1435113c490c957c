/* One client of `kiln load`. Each kind of request has an answer that is known beforehand. */
#include <complex.h>
#include <inttypes.h>
#include <math.h>
#include <sys/prctl.h>

#include "client/cli/load.h"

enum { SEGMENTS = 4 };

static const char source[] = "typedef unsigned long long u64;\n"
                             "extern \"C\" __global__ void stamp(u64 *out, u64 x) {\n"
                             "    *out = 3 * x + VARIANT;\n"
                             "}\n";

typedef struct {
    const LoadPlan *plan;
    kiln *k;
    uint64_t random;
    bool wrong; /* the last request was served, but with a wrong result */

    const kiln_kernel *stamp;
    kiln_buffer cell, block, spectra;
    void *cell_data;
    unsigned char *sent, *received;
    uint32_t lags[SEGMENTS];
} Client;

/* SplitMix64. */
static uint64_t client_random(Client *client) {
    uint64_t x = client->random += 0x9e3779b97f4a7c15;
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
    x = (x ^ x >> 27) * 0x94d049bb133111eb;
    return x ^ x >> 31;
}

static kiln_code stamp_build(Client *client, uint64_t variant, kiln_module *module,
                             const kiln_kernel **kernel) {
    char define[40];
    snprintf(define, sizeof define, "-DVARIANT=%" PRIu64, variant);
    kiln_compile_options options = {sizeof options, .options = (const char *[]){define, NULL}};
    kiln_code code = kiln_compile(client->k, source, &options, module);
    return code ? code : kiln_find_kernel(client->k, *module, "stamp", kernel);
}

static kiln_code stamp_run(Client *client, const kiln_kernel *kernel, uint64_t variant) {
    uint64_t x = client_random(client);
    const kiln_arg args[] = {KILN_BUFFER(client->cell), KILN_U64(x)};
    kiln_code code = kiln_launch(client->k, kernel, kiln_dim1(1), kiln_dim1(1), args, 2, NULL);
    if (!code)
        code = kiln_sync(client->k);
    client->wrong = !code && *(const uint64_t *)client->cell_data != 3 * x + variant;
    return code;
}

/* Frees a handle whatever came before, and keeps the earlier failure. */
static kiln_code free_after(Client *client, kiln_code code, kiln_handle handle) {
    kiln_code freed = kiln_free(client->k, handle);
    return code ? code : freed;
}

static kiln_code stamp_prepare(Client *client) {
    if (client->stamp)
        return KILN_OK;
    kiln_module module;
    kiln_code code =
        kiln_alloc_host(client->k, sizeof(uint64_t), &client->cell, &client->cell_data);
    return code ? code : stamp_build(client, 0, &module, &client->stamp);
}

static kiln_code launch_run(Client *client) {
    return stamp_run(client, client->stamp, 0);
}

static kiln_code compile_run(Client *client) {
    uint64_t variant = client_random(client) % client->plan->sources;
    kiln_module module = 0;
    const kiln_kernel *kernel = NULL;
    kiln_code code = stamp_build(client, variant, &module, &kernel);
    return free_after(client, code ? code : stamp_run(client, kernel, variant), module);
}

/* The buffer is dirtied before it is freed, so that the next one's zeros mean something. */
static kiln_code alloc_run(Client *client) {
    uint64_t size = client->plan->size;
    kiln_buffer buffer = 0;
    unsigned char byte = 0;
    kiln_code code = kiln_alloc(client->k, size, &buffer);
    if (!code)
        code = kiln_read(client->k, buffer, client_random(client) % size, &byte, 1);
    client->wrong = byte != 0;
    if (!code)
        code = kiln_fill(client->k, buffer, 0, size, "k", 1, 0);
    return free_after(client, code, buffer);
}

static kiln_code copy_prepare(Client *client) {
    size_t size = client->plan->size;
    client->sent = cli_alloc(size + UINT8_MAX, 1);
    client->received = cli_alloc(size, 1);
    for (size_t i = 0; i < size + UINT8_MAX; i++)
        client->sent[i] = (unsigned char)client_random(client);
    return kiln_alloc(client->k, size, &client->block);
}

/* A moving window on random bytes changes the whole message without the cost of making it anew. */
static kiln_code copy_run(Client *client) {
    size_t size = client->plan->size;
    const unsigned char *sent = client->sent + (uint8_t)client_random(client);
    kiln_code code = kiln_write(client->k, client->block, 0, sent, size);
    if (!code)
        code = kiln_read(client->k, client->block, 0, client->received, size);
    client->wrong = !code && memcmp(sent, client->received, size) != 0;
    return code;
}

/* A template of random phases, then copies of it that are delayed by known lags. */
static kiln_code correlate_prepare(Client *client) {
    uint64_t n = client->plan->length;
    CLEANUP(pointer_free) float complex *rows = cli_alloc((1 + SEGMENTS) * n, sizeof *rows);
    for (size_t row = 0; row < SEGMENTS; row++)
        client->lags[row] = (uint32_t)(client_random(client) % n);
    for (uint64_t bin = 0; bin < n; bin++) {
        uint64_t phase = client_random(client) % n;
        for (size_t row = 0; row <= SEGMENTS; row++) {
            uint64_t delay = row ? bin * client->lags[row - 1] % n : 0;
            double turns = (double)(phase + n - delay) / (double)n;
            rows[row * n + bin] = (float complex)cexp(2 * M_PI * I * turns);
        }
    }
    size_t size = (1 + SEGMENTS) * n * sizeof *rows;
    kiln_code code = kiln_alloc(client->k, size, &client->spectra);
    return code ? code : kiln_write(client->k, client->spectra, 0, rows, size);
}

static kiln_code correlate_run(Client *client) {
    uint32_t n = (uint32_t)client->plan->length;
    uint64_t row = client_random(client) % SEGMENTS;
    kiln_correlate_options options = {
        sizeof options, .n = n, .templates = {client->spectra, 1, n},
        .segments = {client->spectra, 1, n, (1 + row) * n * sizeof(float complex)}};
    CLEANUP(pointer_free) kiln_peaks *peaks = NULL;
    kiln_code code = kiln_correlate(client->k, &options, &peaks);
    if (code)
        return code;
    const kiln_peak *peak = peaks->records;
    client->wrong = peaks->count != 1 || peak->index != client->lags[row] ||
                    !(cabsf((peak->re + peak->im * I) / (float)n - 1) < 1e-4F);
    return KILN_OK;
}

static const struct {
    const char *name;
    kiln_code (*prepare)(Client *), (*run)(Client *);
} kinds[LOAD_KINDS] = {
    [LOAD_COMPILE] = {"compile", stamp_prepare, compile_run},
    [LOAD_ALLOC] = {"alloc", NULL, alloc_run},
    [LOAD_LAUNCH] = {"launch", stamp_prepare, launch_run},
    [LOAD_COPY] = {"copy", copy_prepare, copy_run},
    [LOAD_CORRELATE] = {"correlate", correlate_prepare, correlate_run},
};

const char *load_kind_name(LoadKind kind) {
    return kinds[kind].name;
}

static void account_fail(LoadAccount *account, const Client *client, const char *what,
                         kiln_code code) {
    if (account->status)
        return;
    account->status = code ? cli_status_of(code) : EXIT_FAILED;
    snprintf(account->message, sizeof account->message, "%s: %s", what,
             code ? kiln_error(client->k) : "wrong result");
}

/* Runs each kind once, so that first compiles and plans stay out of the figures. */
static bool client_prepare(Client *client, LoadAccount *account) {
    kiln_code code = kiln_connect(&client->k, &common.connect);
    if (code)
        account_fail(account, client, "connect", code);
    for (LoadKind kind = 0; kind < LOAD_KINDS && !account->status; kind++) {
        if (!client->plan->weights[kind])
            continue;
        code = kinds[kind].prepare ? kinds[kind].prepare(client) : KILN_OK;
        if (!code)
            code = kinds[kind].run(client);
        if (code || client->wrong)
            account_fail(account, client, kinds[kind].name, code);
    }
    return !account->status;
}

/* Smooth weighted round robin: unlike a random draw, it adds no noise to the fairness figure. */
static LoadKind kind_next(const LoadPlan *plan, int64_t credits[LOAD_KINDS]) {
    LoadKind best = 0;
    int64_t total = 0;
    for (LoadKind kind = 0; kind < LOAD_KINDS; kind++) {
        credits[kind] += (int64_t)plan->weights[kind];
        total += (int64_t)plan->weights[kind];
        if (credits[kind] > credits[best])
            best = kind;
    }
    credits[best] -= total;
    return best;
}

static void sleep_until(uint64_t due, const LoadBoard *board) {
    for (uint64_t now; !board->stop && (now = now_ns()) < due;)
        nanosleep(&(struct timespec){0, (long)min_u64(due - now, 100 * NS_PER_MS)}, NULL);
}

/* At a fixed rate a request is timed from when it was due, so a stall counts for all it delays. */
static void client_loop(Client *client, LoadBoard *board, unsigned index) {
    const LoadPlan *plan = client->plan;
    LoadAccount *account = &board->accounts[index];
    uint64_t length = plan->duration_ms * NS_PER_MS;
    uint64_t end = board->start + length;
    int64_t credits[LOAD_KINDS] = {0};
    for (uint64_t turn = index;; turn += plan->clients) {
        uint64_t due = now_ns();
        if (plan->rate > 0) {
            due = board->start + (uint64_t)fmin((double)turn * 1e9 / plan->rate, (double)length);
            sleep_until(due, board);
        }
        if (board->stop || now_ns() >= end)
            return;
        LoadKind kind = kind_next(plan, credits);
        LoadTally *tally = &account->kinds[kind];
        client->wrong = false;
        kiln_code code = kinds[kind].run(client);
        if (code || client->wrong) {
            account_fail(account, client, kinds[kind].name, code);
            ++*(code ? &tally->errors : &tally->wrong);
        } else {
            histogram_add(&tally->times, now_ns() - due);
        }
        account->done++;
        if (code == KILN_DISCONNECTED)
            return;
    }
}

void load_client_run(const LoadPlan *plan, LoadBoard *board, unsigned index, int gate) {
    LoadAccount *account = &board->accounts[index];
    Client client = {plan, .random = plan->seed << 32 | index};
    /* The default slack would add 50 µs to every request at a fixed rate. */
    prctl(PR_SET_TIMERSLACK, 1);
    account->ready = client_prepare(&client, account);
    char byte;
    if (account->ready && read(gate, &byte, 1) == 0)
        client_loop(&client, board, index);
    account->ended = now_ns();
    kiln_close(client.k);
    free(client.sent);
    free(client.received);
}
