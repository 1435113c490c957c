/*
 * cuFFT's plans on FFTW. Each transform is gathered into the work area as contiguous doubles,
 * transformed and scattered, so one FFTW plan serves every layout, precision and placement. An
 * inverse complex transform is the forward one between two conjugations.
 */
#include "daemon/device/cpu/cpu.h"

#include <fftw3.h>
#include <pthread.h>
#include <stdatomic.h>

enum { RANK_MAX = 3, PLANS_MAX = 4096, WORK_ALIGNMENT = 64, UPLOAD_US = 1000 };
#define POINTS_MAX ((long long)1 << 30)

/* One side of a transform, padded in front to three dimensions. */
typedef struct {
    int parts; /* 1 if real, 2 if complex */
    long long size[RANK_MAX], embed[RANK_MAX], stride, distance;
} Layout;

typedef struct {
    unsigned references; /* its handle's, and one for each queued command */
    atomic_bool uploaded;
    bool own_work, single, packed;
    fftw_plan fftw;
    Layout in, out;
    long long batch;
    CUstream stream;
    void *work, *allocated;
} Plan;

typedef struct {
    Command command;
    Plan *plan;
    Layout in, out;
    void *from, *to, *work;
    double sign; /* of the imaginary parts */
} Execution;

/* Guards the table, the references and FFTW's planner. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static Plan *plans[PLANS_MAX]; /* no handle is 0 */

static Plan *plan_find(cufftHandle handle) {
    pthread_mutex_lock(&lock);
    Plan *plan = handle > 0 && handle < PLANS_MAX ? plans[handle] : NULL;
    pthread_mutex_unlock(&lock);
    return plan;
}

static void plan_release(Plan *plan) {
    pthread_mutex_lock(&lock);
    if (--plan->references == 0) {
        if (plan->fftw)
            fftw_destroy_plan(plan->fftw);
        fftw_free(plan->allocated);
        free(plan);
    }
    pthread_mutex_unlock(&lock);
}

static cufftResult plan_create(cufftHandle *handle) {
    pthread_mutex_lock(&lock);
    int slot = 1;
    while (slot < PLANS_MAX && plans[slot])
        slot++;
    bool made = slot < PLANS_MAX && (plans[slot] = malloc(sizeof(Plan)));
    if (made) {
        *plans[slot] = (Plan){.references = 1, .own_work = true};
        *handle = slot;
    }
    pthread_mutex_unlock(&lock);
    return made ? CUFFT_SUCCESS : CUFFT_ALLOC_FAILED;
}

static cufftResult plan_destroy(cufftHandle handle) {
    Plan *plan = plan_find(handle);
    if (!plan)
        return CUFFT_INVALID_PLAN;
    pthread_mutex_lock(&lock);
    plans[handle] = NULL;
    pthread_mutex_unlock(&lock);
    plan_release(plan);
    return CUFFT_SUCCESS;
}

static cufftResult plan_set_own_work(cufftHandle handle, int own) {
    Plan *plan = plan_find(handle);
    if (plan)
        plan->own_work = own;
    return plan ? CUFFT_SUCCESS : CUFFT_INVALID_PLAN;
}

static cufftResult plan_set_work(cufftHandle handle, void *work) {
    Plan *plan = plan_find(handle);
    if (!plan)
        return CUFFT_INVALID_PLAN;
    if ((uintptr_t)work % WORK_ALIGNMENT)
        return CUFFT_INVALID_VALUE;
    plan->work = work;
    return CUFFT_SUCCESS;
}

static cufftResult plan_set_stream(cufftHandle handle, cudaStream_t stream) {
    Plan *plan = plan_find(handle);
    if (plan)
        plan->stream = stream;
    return plan ? CUFFT_SUCCESS : CUFFT_INVALID_PLAN;
}

static void layout_pack(Layout *layout, long long row) {
    layout->embed[1] = layout->size[1];
    layout->embed[2] = row;
    layout->stride = 1;
    layout->distance = layout->size[0] * layout->size[1] * row;
}

/* `layout` has its sizes. Without `embed` the data are contiguous. */
static bool layout_place(Layout *layout, int rank, const long long *embed, long long stride,
                         long long distance) {
    layout_pack(layout, layout->size[2]);
    if (!embed)
        return true;
    layout->stride = stride;
    layout->distance = distance;
    for (int i = 1; i < rank; i++)
        if ((layout->embed[RANK_MAX - rank + i] = embed[i]) < layout->size[RANK_MAX - rank + i])
            return false;
    return stride > 0 && distance >= 0;
}

static size_t layout_work(const Layout *layout) {
    long long values = layout->size[0] * layout->size[1] * layout->size[2] * layout->parts;
    return round_up((uint64_t)values * sizeof(double), WORK_ALIGNMENT);
}

/* Moves transform `index` of `data` to the work area, or back. */
static void layout_move(const Execution *run, const Layout *layout, long long index, void *data,
                        double *work, bool gather) {
    const bool single = run->plan->single;
    float *singles = data;
    double *doubles = data;
    const int parts = layout->parts;
    const long long count = layout->size[2];
    const long long step = layout->stride * parts;
    for (long long row = 0; row < layout->size[0] * layout->size[1]; row++) {
        long long placed = row / layout->size[1] * layout->embed[1] + row % layout->size[1];
        long long start = index * layout->distance * parts + placed * layout->embed[2] * step;
        for (int part = 0; part < parts; part++) {
            double sign = part ? run->sign : 1;
            double *value = work + row * count * parts + part;
            for (long long i = 0, at = start + part; i < count; i++, at += step, value += parts)
                if (gather)
                    *value = sign * (single ? singles[at] : doubles[at]);
                else if (single)
                    singles[at] = (float)(sign * *value);
                else
                    doubles[at] = sign * *value;
        }
    }
}

static bool plan_shape(Plan *plan, int rank, const long long *sizes, cufftType type) {
    plan->single = type == CUFFT_C2C || type == CUFFT_R2C || type == CUFFT_C2R;
    plan->in = (Layout){type == CUFFT_R2C || type == CUFFT_D2Z ? 1 : 2, {1, 1, 1}};
    plan->out = (Layout){type == CUFFT_C2R || type == CUFFT_Z2D ? 1 : 2, {1, 1, 1}};
    long long points = 1;
    for (int i = 0; i < rank; i++) {
        if (sizes[i] < 1 || sizes[i] > POINTS_MAX / points)
            return false;
        points *= sizes[i];
        plan->in.size[RANK_MAX - rank + i] = plan->out.size[RANK_MAX - rank + i] = sizes[i];
    }
    if (plan->in.parts != plan->out.parts)
        (plan->in.parts == 2 ? &plan->in : &plan->out)->size[2] = sizes[rank - 1] / 2 + 1;
    return true;
}

/* With FFTW_ESTIMATE the planner only looks at the arrays' alignment. */
static fftw_plan plan_ask_fftw(const Plan *plan, char *work) {
    const long long *size = plan->in.parts == 1 ? plan->in.size : plan->out.size;
    const int n[RANK_MAX] = {(int)size[0], (int)size[1], (int)size[2]};
    const unsigned flags = FFTW_ESTIMATE | FFTW_DESTROY_INPUT;
    void *in = work;
    void *out = work + layout_work(&plan->in);
    if (plan->in.parts == 1)
        return fftw_plan_dft_r2c(RANK_MAX, n, in, out, flags);
    if (plan->out.parts == 1)
        return fftw_plan_dft_c2r(RANK_MAX, n, in, out, flags);
    return fftw_plan_dft(RANK_MAX, n, in, out, FFTW_FORWARD, flags);
}

static void execution_release(Command *command) {
    plan_release(((Execution *)command)->plan);
}

static cufftResult execution_submit(const Execution *run, CUstream stream) {
    Command *command = command_clone(&run->command, sizeof *run);
    if (!command)
        return CUFFT_ALLOC_FAILED;
    pthread_mutex_lock(&lock);
    run->plan->references++;
    pthread_mutex_unlock(&lock);
    return stream_submit(stream, command) ? CUFFT_EXEC_FAILED : CUFFT_SUCCESS;
}

/* As cuFFT's tables do, a plan arrives late, by the default stream. Until then it does nothing. */
static void upload_run(Command *command) {
    usleep(UPLOAD_US);
    atomic_store(&((Execution *)command)->plan->uploaded, true);
}

// NOLINTBEGIN(readability-non-const-parameter): cuFFT's signature
static cufftResult plan_make(cufftHandle handle, int rank, long long *sizes, long long *in_embed,
                             long long in_stride, long long in_distance, long long *out_embed,
                             long long out_stride, long long out_distance, cufftType type,
                             long long batch, size_t *work_size) {
    // NOLINTEND(readability-non-const-parameter)
    Plan *plan = plan_find(handle);
    if (!plan || plan->fftw)
        return CUFFT_INVALID_PLAN;
    if (rank < 1 || rank > RANK_MAX || batch < 1 || !plan_shape(plan, rank, sizes, type))
        return CUFFT_INVALID_SIZE;
    plan->batch = batch;
    plan->packed = !in_embed || !out_embed;
    if (!layout_place(&plan->in, rank, plan->packed ? NULL : in_embed, in_stride, in_distance) ||
        !layout_place(&plan->out, rank, plan->packed ? NULL : out_embed, out_stride, out_distance))
        return CUFFT_INVALID_VALUE;
    *work_size = layout_work(&plan->in) + layout_work(&plan->out);
    char *work = fftw_malloc(*work_size);
    if (!work)
        return CUFFT_ALLOC_FAILED;
    pthread_mutex_lock(&lock);
    plan->fftw = plan_ask_fftw(plan, work);
    pthread_mutex_unlock(&lock);
    if (plan->fftw && plan->own_work)
        plan->work = plan->allocated = work;
    else
        fftw_free(work);
    return plan->fftw ? execution_submit(&(Execution){{upload_run, execution_release}, plan}, NULL)
                      : CUFFT_INTERNAL_ERROR;
}

static void execution_run(Command *command) {
    Execution *run = (Execution *)command;
    if (!atomic_load(&run->plan->uploaded))
        return;
    void *in = run->work;
    void *out = (char *)run->work + layout_work(&run->in);
    for (long long index = 0; index < run->plan->batch; index++) {
        layout_move(run, &run->in, index, run->from, in, true);
        if (run->in.parts == 1)
            fftw_execute_dft_r2c(run->plan->fftw, in, out);
        else if (run->out.parts == 1)
            fftw_execute_dft_c2r(run->plan->fftw, in, out);
        else
            fftw_execute_dft(run->plan->fftw, in, out);
        layout_move(run, &run->out, index, run->to, out, false);
    }
}

static cufftResult plan_execute(cufftHandle handle, void *from, void *to, int direction) {
    Plan *plan = plan_find(handle);
    if (!plan || !plan->fftw)
        return CUFFT_INVALID_PLAN;
    bool real = plan->in.parts != plan->out.parts;
    if (!from || !to || (!real && direction != CUFFT_FORWARD && direction != CUFFT_INVERSE))
        return CUFFT_INVALID_VALUE;
    if (!plan->work)
        return CUFFT_NO_WORKSPACE;
    Execution run = {{execution_run, execution_release},
                     plan,
                     plan->in,
                     plan->out,
                     from,
                     to,
                     plan->work,
                     !real && direction == CUFFT_INVERSE ? -1 : 1};
    /* In place, cuFFT's basic layout pads each real row to the length of the complex one. */
    if (real && plan->packed && from == to) {
        Layout *padded = run.in.parts == 1 ? &run.in : &run.out;
        layout_pack(padded, 2 * (padded->size[2] / 2 + 1));
    }
    return execution_submit(&run, plan->stream);
}

void fft_fill(Driver *driver) {
    driver->cufftCreate = plan_create;
    driver->cufftDestroy = plan_destroy;
    driver->cufftSetAutoAllocation = plan_set_own_work;
    driver->cufftMakePlanMany64 = plan_make;
    driver->cufftSetWorkArea = plan_set_work;
    driver->cufftSetStream = plan_set_stream;
    driver->cufftXtExec = plan_execute;
}
