/* What the C interface adds to the engine's windows: attributes, hints, handlers and requests. */
#include <pthread.h>

#include "check.h"

#define world MPI_COMM_WORLD
static int next, heard, deleted;

static void hear(MPI_Win *win, int *code, ...) {
    (void)win;
    heard = class_of(*code);
}

static int count_deletion(MPI_Win win, int key, void *value, void *state) {
    (void)win, (void)key, (void)state;
    deleted += value == &deleted;
    return MPI_SUCCESS;
}

static void *attribute(MPI_Win win, int key) {
    void *value;
    int found;
    OK(MPI_Win_get_attr(win, key, &value, &found));
    CHECK(found);
    return value;
}

static MPI_Win allocated(int count, long **base) {
    MPI_Win win;
    OK(MPI_Win_allocate(count * sizeof **base, sizeof **base, MPI_INFO_NULL, world, base, &win));
    OK(MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN));
    return win;
}

static void descriptions(void) {
    MPI_Win win;
    MPI_Info info;
    short memory[5];
    char text[MPI_MAX_OBJECT_NAME];
    int key, length = sizeof text, found;
    OK(MPI_Info_create(&info));
    OK(MPI_Info_set(info, "no_locks", "true"));
    OK(MPI_Win_create_c(memory, sizeof memory, 2, info, world, &win));
    OK(MPI_Info_free(&info));
    CHECK(attribute(win, MPI_WIN_BASE) == memory);
    CHECK(*(MPI_Aint *)attribute(win, MPI_WIN_SIZE) == 10 && *(int *)attribute(win, MPI_WIN_DISP_UNIT) == 2);
    CHECK(*(int *)attribute(win, MPI_WIN_CREATE_FLAVOR) == MPI_WIN_FLAVOR_CREATE);
    CHECK(*(int *)attribute(win, MPI_WIN_MODEL) == MPI_WIN_UNIFIED);
    OK(MPI_Win_get_info(win, &info));
    OK(MPI_Info_get_string(info, "no_locks", &length, text, &found));
    CHECK(found && !strcmp(text, "true"));
    OK(MPI_Info_free(&info));
    OK(MPI_Win_set_name(win, "shorts"));
    OK(MPI_Win_get_name(win, text, &length));
    CHECK(!strcmp(text, "shorts"));
    OK(MPI_Win_create_keyval(MPI_WIN_NULL_COPY_FN, count_deletion, &key, NULL));
    OK(MPI_Win_set_attr(win, key, &deleted));
    FAILS(MPI_ERR_KEYVAL, MPI_Comm_set_attr(world, key, NULL));
    OK(MPI_Win_free(&win));
    CHECK(deleted == 1 && win == MPI_WIN_NULL);
    OK(MPI_Win_free_keyval(&key));
}

static void shared_parts(void) {
    MPI_Comm host;
    MPI_Win win;
    MPI_Aint bytes;
    int *mine, *first, unit, place, places;
    OK(MPI_Comm_split_type(world, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host));
    OK(MPI_Comm_rank(host, &place));
    OK(MPI_Comm_size(host, &places));
    OK(MPI_Win_allocate_shared(place * sizeof(int), sizeof(int), MPI_INFO_NULL, host, &mine, &win));
    for (int i = 0; i < place; i++) mine[i] = place;
    OK(MPI_Win_fence(MPI_MODE_NOSUCCEED, win));
    OK(MPI_Win_shared_query(win, MPI_PROC_NULL, &bytes, &unit, &first));
    CHECK(bytes == (places > 1 ? 4 : 0) && unit == 4);
    for (int owner = 1; owner < places; owner++)
        for (int i = 0; i < owner; i++) CHECK(*first++ == owner);
    OK(MPI_Win_free(&win));
    if (places < size) FAILS(MPI_ERR_RMA_SHARED, MPI_Win_allocate_shared(1, 1, MPI_INFO_NULL, world, &mine, &win));
    OK(MPI_Comm_free(&host));
}

static void requests(void) {
    enum { LONG = 20000 };
    static long sent[LONG], fetched[LONG];
    long *base;
    MPI_Win win = allocated(LONG, &base);
    MPI_Request pending[2];
    /* MPI_PROC_NULL means the lowest rank with data, even if that is on another host. */
    void *lowest, *zeroth;
    MPI_Aint bytes;
    int unit;
    OK(MPI_Win_shared_query(win, MPI_PROC_NULL, &bytes, &unit, &lowest));
    OK(MPI_Win_shared_query(win, 0, &bytes, &unit, &zeroth));
    CHECK(lowest == zeroth);
    for (int i = 0; i < LONG; i++) sent[i] = i + rank;
    OK(MPI_Win_lock_all(0, win));
    OK(MPI_Rput_c(sent, LONG, MPI_LONG, next, 0, LONG, MPI_LONG, win, &pending[0]));
    OK(MPI_Rput(sent, 1, MPI_LONG, MPI_PROC_NULL, 0, 1, MPI_LONG, win, &pending[1]));
    OK(MPI_Waitall(2, pending, MPI_STATUSES_IGNORE));
    OK(MPI_Win_flush(next, win));
    OK(MPI_Rget_accumulate(NULL, 0, MPI_DATATYPE_NULL, fetched, LONG, MPI_LONG, next, 0, LONG, MPI_LONG, MPI_NO_OP, win, pending));
    for (int done = 0; !done;) OK(MPI_Test(pending, &done, MPI_STATUS_IGNORE));
    CHECK(!memcmp(sent, fetched, sizeof sent));
    OK(MPI_Rget(fetched, 1, MPI_LONG, next, 5, 1, MPI_LONG, win, pending));
    OK(MPI_Win_unlock_all(win));
    CHECK(fetched[0] == 5 + rank);
    OK(MPI_Win_free(&win));
    OK(MPI_Wait(pending, MPI_STATUS_IGNORE));
}

static void mistakes(void) {
    long *base, value = 1, old;
    MPI_Win win = allocated(1, &base), dynamic;
    MPI_Errhandler handler;
    MPI_Request request;
    FAILS(MPI_ERR_SIZE, MPI_Win_create(base, -1, 1, MPI_INFO_NULL, world, &dynamic));
    FAILS(MPI_ERR_DISP, MPI_Win_create(base, 1, 0, MPI_INFO_NULL, world, &dynamic));
    FAILS(MPI_ERR_RMA_FLAVOR, MPI_Win_attach(win, &value, 1));
    FAILS(MPI_ERR_RMA_SYNC, MPI_Put(&value, 1, MPI_LONG, next, 0, 1, MPI_LONG, win));
    FAILS(MPI_ERR_LOCKTYPE, MPI_Win_lock(-5, next, 0, win));
    FAILS(MPI_ERR_ASSERT, MPI_Win_lock_all(1, win));
    OK(MPI_Win_lock_all(MPI_MODE_NOCHECK, win));
    FAILS(MPI_ERR_RMA_SYNC, MPI_Win_free(&win));
    FAILS(MPI_ERR_RANK, MPI_Put(&value, 1, MPI_LONG, size, 0, 1, MPI_LONG, win));
    FAILS(MPI_ERR_RMA_RANGE, MPI_Put(&value, 1, MPI_LONG, next, -1, 1, MPI_LONG, win));
    FAILS(MPI_ERR_TRUNCATE, MPI_Put(&value, 1, MPI_LONG, next, 0, 1, MPI_INT, win));
    FAILS(MPI_ERR_OP, MPI_Accumulate(&value, 1, MPI_LONG, next, 0, 1, MPI_DOUBLE, MPI_SUM, win));
    FAILS(MPI_ERR_OP, MPI_Fetch_and_op(&value, &old, MPI_DOUBLE, next, 0, MPI_BXOR, win));
    FAILS(MPI_ERR_TYPE, MPI_Compare_and_swap(&value, &value, &old, MPI_DOUBLE, next, 0, win));
    CHECK(mentions(MPI_Get(&old, 1, MPI_LONG, next, 1, 1, MPI_LONG, win), "bytes 8 to 15"));
    OK(MPI_Win_unlock_all(win));
    OK(MPI_Win_free(&win));

    /* Only the target knows what it has attached, so the error may come with the request. */
    OK(MPI_Win_create_dynamic(MPI_INFO_NULL, world, &dynamic));
    OK(MPI_Win_create_errhandler(hear, &handler));
    OK(MPI_Win_set_errhandler(dynamic, handler));
    OK(MPI_Errhandler_free(&handler));
    OK(MPI_Win_lock_all(0, dynamic));
    int code = MPI_Rget(&old, 1, MPI_LONG, next, 4096, 1, MPI_LONG, dynamic, &request);
    FAILS(MPI_ERR_RMA_RANGE, code ? code : MPI_Wait(&request, MPI_STATUS_IGNORE));
    CHECK(heard == MPI_ERR_RMA_RANGE);
    OK(MPI_Win_unlock_all(dynamic));
    OK(MPI_Win_free(&dynamic));
}

static void *add(void *win) {
    for (long i = 0, one = 1, old; i < 200; i++) {
        OK(MPI_Fetch_and_op(&one, &old, MPI_LONG, i % size, 0, MPI_SUM, *(MPI_Win *)win));
        OK(MPI_Win_flush_all(*(MPI_Win *)win));
    }
    return NULL;
}

static void threads(void) {
    long *base, total;
    MPI_Win win = allocated(1, &base);
    pthread_t other;
    OK(MPI_Win_lock_all(0, win));
    CHECK(!pthread_create(&other, NULL, add, &win));
    add(&win);
    CHECK(!pthread_join(other, NULL));
    OK(MPI_Win_unlock_all(win));
    OK(MPI_Win_fence(0, win));
    OK(MPI_Allreduce(base, &total, 1, MPI_LONG, MPI_SUM, world));
    CHECK(total == 400L * size);
    OK(MPI_Win_free(&win));
}

int main(void) {
    start(MPI_THREAD_MULTIPLE);
    next = (rank + 1) % size;
    descriptions();
    shared_parts();
    requests();
    mistakes();
    threads();
    return MPI_Finalize();
}
