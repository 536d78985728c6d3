/* A program's own reduction function: what a call with it costs, and what it may do. */
#include "check.h"

void *__libc_malloc(size_t bytes);

static _Thread_local long allocations;

void *malloc(size_t bytes) {
    allocations++;
    return __libc_malloc(bytes);
}

/* Under RIPSTOP_PROGRESS=thread this looks its datatype up while the program does the same. */
static void add(void *in, void *inout, int *count, MPI_Datatype *type) {
    int bytes = 0;
    for (int i = 0; i < 2000; i++) OK(MPI_Type_size(*type, &bytes));
    for (int i = 0; i < *count * bytes / (int)sizeof(int); i++) ((int *)inout)[i] += ((int *)in)[i];
}

static void a_second_call_allocates_nothing(MPI_Datatype type, MPI_Op op) {
    int in[2] = {1, 1}, inout[2] = {0, 0};
    OK(MPI_Reduce_local(in, inout, 1, type, op));
    long before = allocations;
    OK(MPI_Reduce_local(in, inout, 1, type, op));
    CHECK(before > 0 && allocations == before && inout[0] == 2);
}

static void both_threads_count_references(MPI_Datatype pair, MPI_Op op) {
    enum { PENDING = 8 };
    for (int round = 0; round < 20; round++) {
        int in[2] = {1, 2}, out[PENDING][2], bytes;
        MPI_Request requests[PENDING];
        for (int i = 0; i < PENDING; i++) {
            OK(MPI_Iallreduce(in, out[i], 1, pair, op, MPI_COMM_WORLD, &requests[i]));
        }
        for (int i = 0; i < 100000; i++) OK(MPI_Type_size(pair, &bytes));
        OK(MPI_Waitall(PENDING, requests, MPI_STATUSES_IGNORE));
        for (int i = 0; i < PENDING; i++) CHECK(out[i][0] == size && out[i][1] == 2 * size);
    }
}

static MPI_Op inner_op;

static void add_locally_too(void *in, void *inout, int *count, MPI_Datatype *type) {
    OK(MPI_Reduce_local(in, inout, *count, *type, inner_op));
}

/* A function that uses a freed type's handle must not leave the type alive for good. */
static void a_freed_type_dies_with_its_last_call(MPI_Op op) {
    MPI_Datatype pair;
    MPI_Op outer;
    MPI_Request request;
    int in[2] = {1, 2}, out[2], bytes;
    inner_op = op;
    OK(MPI_Op_create(add_locally_too, 1, &outer));
    OK(MPI_Type_contiguous(2, MPI_INT, &pair));
    OK(MPI_Type_commit(&pair));
    MPI_Datatype stale = pair;
    OK(MPI_Allreduce_init(in, out, 1, pair, outer, MPI_COMM_WORLD, MPI_INFO_NULL, &request));
    OK(MPI_Type_free(&pair));
    OK(MPI_Start(&request));
    OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
    CHECK(out[0] == size && out[1] == 2 * size);
    OK(MPI_Request_free(&request));
    OK(MPI_Op_free(&outer));
    FAILS(MPI_ERR_TYPE, MPI_Type_size(stale, &bytes));
}

int main(void) {
    MPI_Datatype pair;
    MPI_Op op;
    int bytes;
    start(MPI_THREAD_SINGLE);
    OK(MPI_Type_contiguous(2, MPI_INT, &pair));
    OK(MPI_Type_commit(&pair));
    OK(MPI_Op_create(add, 1, &op));
    a_second_call_allocates_nothing(MPI_INT, op);
    a_second_call_allocates_nothing(pair, op);
    both_threads_count_references(pair, op);
    a_freed_type_dies_with_its_last_call(op);

    /* A count that had gone wrong either way would show here, or above. */
    MPI_Datatype stale = pair;
    OK(MPI_Type_free(&pair));
    FAILS(MPI_ERR_TYPE, MPI_Type_size(stale, &bytes));
    OK(MPI_Op_free(&op));
    return MPI_Finalize();
}
