/* What the reductions, MPI_Alltoall and MPI_Intercomm_merge refuse, and whose error handler hears of it. */
#include "check.h"

static const MPI_Comm world = MPI_COMM_WORLD;
static MPI_Comm heard_on;
static int heard;

static void hear(MPI_Comm *comm, int *code, ...) {
    heard_on = *comm;
    heard = class_of(*code);
}

#define REFUSED(comm, class, call) \
    do { \
        heard = MPI_SUCCESS; \
        FAILS(class, call); \
        CHECK(heard == (class) && heard_on == (comm)); \
    } while (0)

static void subtract(void *in, void *inout, int *count, MPI_Datatype *type) {
    CHECK(*type == MPI_INT);
    for (int i = 0; i < *count; i++) ((int *)inout)[i] = ((int *)in)[i] - ((int *)inout)[i];
}

static void allreduce(void) {
    int in[2] = {1, 2}, out[2] = {-1, -1};
    REFUSED(MPI_COMM_SELF, MPI_ERR_COMM, MPI_Allreduce(in, out, 2, MPI_INT, MPI_SUM, MPI_COMM_NULL));
    REFUSED(world, MPI_ERR_OP, MPI_Allreduce(in, out, 2, MPI_INT, MPI_OP_NULL, world));
    REFUSED(world, MPI_ERR_OP, MPI_Allreduce(in, out, 2, MPI_INT, MPI_REPLACE, world));
    REFUSED(world, MPI_ERR_OP, MPI_Allreduce(in, out, 2, MPI_INT, MPI_MINLOC, world));
    REFUSED(world, MPI_ERR_OP, MPI_Allreduce(in, out, 2, MPI_BYTE, MPI_SUM, world));
    REFUSED(world, MPI_ERR_OP, MPI_Allreduce(in, out, 2, MPI_LOGICAL, MPI_MAX, world));
    int code = MPI_Allreduce(in, out, 2, MPI_FLOAT, MPI_BAND, world);
    CHECK(class_of(code) == MPI_ERR_OP && mentions(code, "MPI_BAND") && mentions(code, "MPI_FLOAT"));
    REFUSED(world, MPI_ERR_TYPE, MPI_Allreduce(in, out, 2, MPI_DATATYPE_NULL, MPI_SUM, world));
    REFUSED(world, MPI_ERR_COUNT, MPI_Allreduce(in, out, -1, MPI_INT, MPI_SUM, world));
    REFUSED(world, MPI_ERR_COUNT, MPI_Allreduce_c(in, out, 1LL << 62, MPI_INT, MPI_SUM, world));
    REFUSED(world, MPI_ERR_BUFFER, MPI_Allreduce(in, MPI_IN_PLACE, 2, MPI_INT, MPI_SUM, world));
    REFUSED(world, MPI_ERR_BUFFER, MPI_Allreduce(out, out, 2, MPI_INT, MPI_SUM, world));
    REFUSED(world, MPI_ERR_BUFFER, MPI_Allreduce(NULL, out, 2, MPI_INT, MPI_SUM, world));
    CHECK(out[0] == -1 && out[1] == -1);

    OK(MPI_Allreduce(NULL, NULL, 0, MPI_INT, MPI_SUM, world));
    OK(MPI_Allreduce(in, in, 1, MPI_INT, MPI_SUM, world));
    CHECK(in[0] == size && in[1] == 2);
}

static void alltoall(void) {
    int *blocks = calloc(size, sizeof *blocks);
    if (size > 1)
        REFUSED(world, MPI_ERR_BUFFER, MPI_Alltoall(blocks, 1, MPI_INT, blocks, 1, MPI_INT, world));
    OK(MPI_Alltoall(blocks, 0, MPI_INT, blocks, 0, MPI_INT, world));
    free(blocks);
}

static void reduce(void) {
    int in[2] = {1, 2}, out[2] = {-1, -1};
    REFUSED(MPI_COMM_SELF, MPI_ERR_COMM, MPI_Reduce(in, out, 2, MPI_INT, MPI_SUM, 0, MPI_COMM_NULL));
    REFUSED(world, MPI_ERR_ROOT, MPI_Reduce(in, out, 2, MPI_INT, MPI_SUM, size, world));
    REFUSED(world, MPI_ERR_ROOT, MPI_Reduce(in, out, 2, MPI_INT, MPI_SUM, MPI_ROOT, world));
    REFUSED(world, MPI_ERR_OP, MPI_Reduce(in, out, 1, MPI_DOUBLE, MPI_LXOR, 0, world));
    REFUSED(world, MPI_ERR_BUFFER, MPI_Reduce(in, MPI_IN_PLACE, 2, MPI_INT, MPI_SUM, rank, world));
    REFUSED(world, MPI_ERR_BUFFER, MPI_Reduce(out, out, 2, MPI_INT, MPI_SUM, rank, world));
    if (rank > 0)
        REFUSED(world, MPI_ERR_BUFFER, MPI_Reduce(MPI_IN_PLACE, out, 2, MPI_INT, MPI_SUM, 0, world));
    CHECK(out[0] == -1 && out[1] == -1);

    OK(MPI_Reduce(NULL, NULL, 0, MPI_INT, MPI_SUM, 0, world));
    void *unused[] = {NULL, MPI_IN_PLACE, in};
    for (int i = 0; i < 3; i++) {
        OK(MPI_Reduce(in, rank == 0 ? out : unused[i], 2, MPI_INT, MPI_SUM, 0, world));
        CHECK(in[1] == 2 && out[1] == (rank == 0 ? 2 * size : -1));
    }
}

static void local(void) {
    MPI_Op minus;
    int in[2] = {10, 20}, inout[2] = {1, 2};
    OK(MPI_Op_create(subtract, 0, &minus));
    OK(MPI_Reduce_local(in, inout, 2, MPI_INT, minus));
    CHECK(inout[0] == 9 && inout[1] == 18);
    OK(MPI_Op_reduce(in, inout, 2, MPI_INT, minus));
    CHECK(inout[0] == 1 && inout[1] == 2);
    OK(MPI_Reduce_local(NULL, NULL, 0, MPI_INT, minus));
    REFUSED(MPI_COMM_SELF, MPI_ERR_OP, MPI_Reduce_local(in, inout, 2, MPI_FLOAT, MPI_BOR));
    REFUSED(MPI_COMM_SELF, MPI_ERR_BUFFER, MPI_Reduce_local(MPI_IN_PLACE, inout, 2, MPI_INT, minus));
    REFUSED(world, MPI_ERR_OP, MPI_Op_reduce(in, inout, 2, MPI_FLOAT, MPI_BOR));
    REFUSED(world, MPI_ERR_BUFFER, MPI_Op_reduce(NULL, inout, 2, MPI_INT, MPI_SUM));
    REFUSED(world, MPI_ERR_BUFFER, MPI_Op_reduce(in, NULL, 2, MPI_INT, MPI_SUM));
    OK(MPI_Op_free(&minus));
}

static void stale_and_garbage(void) {
    MPI_Comm comm, newer;
    MPI_Op op;
    MPI_Request request;
    int in = 1, out = 0;
    OK(MPI_Comm_dup(world, &comm));
    OK(MPI_Op_create(subtract, 1, &op));
    OK(MPI_Ibarrier(comm, &request));
    MPI_Comm stale_comm = comm;
    MPI_Op stale_op = op;
    MPI_Request stale_request = request;
    OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
    OK(MPI_Comm_free(&comm));
    OK(MPI_Op_free(&op));
    OK(MPI_Comm_dup(world, &newer));
    REFUSED(MPI_COMM_SELF, MPI_ERR_COMM, MPI_Barrier(stale_comm));
    REFUSED(MPI_COMM_SELF, MPI_ERR_COMM, MPI_Comm_free(&stale_comm));
    REFUSED(newer, MPI_ERR_OP, MPI_Allreduce(&in, &out, 1, MPI_INT, stale_op, newer));
    REFUSED(MPI_COMM_SELF, MPI_ERR_REQUEST, MPI_Wait(&stale_request, MPI_STATUS_IGNORE));
    OK(MPI_Comm_free(&newer));
    comm = world;
    REFUSED(world, MPI_ERR_COMM, MPI_Comm_free(&comm));
    REFUSED(world, MPI_ERR_ARG, MPI_Comm_rank(world, NULL));

    for (unsigned i = 0, bits = 0; i < 2000; i++, bits = bits * 1664525 + 1013904223) {
        FAILS(MPI_ERR_COMM, MPI_Barrier(MPI_Comm_fromint(bits)));
        FAILS(MPI_ERR_TYPE, MPI_Bcast(&in, 1, MPI_Type_fromint(bits), 0, world));
        FAILS(MPI_ERR_OP, MPI_Reduce_local(&in, &out, 1, MPI_INT, MPI_Op_fromint(bits)));
    }
}

static int merged_rank(MPI_Comm inter, int high) {
    MPI_Comm merged;
    int mine, ranks[size];
    OK(MPI_Intercomm_merge(inter, high, &merged));
    OK(MPI_Comm_rank(merged, &mine));
    OK(MPI_Allgather(&mine, 1, MPI_INT, ranks, 1, MPI_INT, merged));
    for (int i = 0; i < size; i++) CHECK(ranks[i] == i);
    OK(MPI_Comm_free(&merged));
    return mine;
}

static void intercommunicators(void) {
    MPI_Comm inter = evens_and_odds(world), copy, merged;
    int odd = rank % 2, evens = (size + 1) / 2, odds = size / 2, in = 1, out = -1;
    REFUSED(inter, MPI_ERR_BUFFER, MPI_Allreduce(MPI_IN_PLACE, &out, 1, MPI_INT, MPI_SUM, inter));
    if (odd)
        OK(MPI_Reduce(&in, NULL, 1, MPI_INT, MPI_SUM, 0, inter));
    else if (rank == 0)
        OK(MPI_Reduce(NULL, &out, 1, MPI_INT, MPI_SUM, MPI_ROOT, inter));
    else
        OK(MPI_Reduce(NULL, NULL, -1, MPI_DATATYPE_NULL, MPI_OP_NULL, MPI_PROC_NULL, inter));
    CHECK(out == (rank == 0 ? odds : -1));

    REFUSED(world, MPI_ERR_COMM, MPI_Intercomm_merge(world, 0, &merged));
    if (size > 2) REFUSED(inter, MPI_ERR_ARG, MPI_Intercomm_merge(inter, rank == 2, &merged));
    OK(MPI_Comm_dup(inter, &copy));
    CHECK(merged_rank(inter, odd * (rank + 5)) == rank / 2 + odd * evens);
    CHECK(merged_rank(copy, odd ? 0 : -1) == rank / 2 + !odd * odds);
    merged_rank(inter, 0);
    merged_rank(copy, 1 + rank);
    OK(MPI_Comm_free(&copy));
    OK(MPI_Comm_free(&inter));
}

static void unsupported(void) {
    int code = MPI_Register_datarep("mine", NULL, NULL, NULL, NULL);
    CHECK(class_of(code) == MPI_ERR_UNSUPPORTED_OPERATION && heard_on == MPI_COMM_SELF);
    CHECK(mentions(code, "MPI_Register_datarep"));
}

int main(void) {
    MPI_Errhandler handler;
    start(MPI_THREAD_SINGLE);
    OK(MPI_Comm_create_errhandler(hear, &handler));
    OK(MPI_Comm_set_errhandler(world, handler));
    OK(MPI_Comm_set_errhandler(MPI_COMM_SELF, handler));
    OK(MPI_Errhandler_free(&handler));
    allreduce();
    alltoall();
    reduce();
    local();
    stale_and_garbage();
    if (size > 1) intercommunicators();
    unsupported();
    return MPI_Finalize();
}
