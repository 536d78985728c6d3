/* Messages and collectives of more than 2^31 items. Each rank needs a little over 2 GiB. */
#include <stdint.h>

#include "check.h"

static const MPI_Count COUNT = (1LL << 31) + 13;
static uint8_t *data;

static void fill(int step) {
    for (MPI_Count i = 0; i < COUNT; i++) data[i] = step * (i ^ i >> 24);
}

static int holds(int step) {
    uint8_t wrong = 0;
    for (MPI_Count i = 0; i < COUNT; i++) wrong |= data[i] ^ (uint8_t)(step * (i ^ i >> 24));
    return !wrong;
}

/* Made by MPI_Op_create, so it cannot be told the whole count at once. */
static void add_one(void *in, void *inout, int *count, MPI_Datatype *type) {
    (void)in, (void)type;
    for (int i = 0; i < *count; i++) ((uint8_t *)inout)[i]++;
}

int main(void) {
    start(MPI_THREAD_SINGLE);
    CHECK(size == 2 && (data = malloc(COUNT)));
    fill(rank + 1);
    OK(MPI_Allreduce_c(MPI_IN_PLACE, data, COUNT, MPI_UINT8_T, MPI_SUM, MPI_COMM_WORLD));
    CHECK(holds(3));

    MPI_Request request;
    if (rank == 1) fill(5);
    OK(MPI_Ibcast_c(data, COUNT, MPI_BYTE, 1, MPI_COMM_WORLD, &request));
    OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
    CHECK(holds(5));

    if (rank == 0) {
        fill(7);
        OK(MPI_Send_c(data, COUNT, MPI_BYTE, 1, 0, MPI_COMM_WORLD));
    } else {
        MPI_Status status;
        MPI_Count count;
        int small;
        OK(MPI_Recv_c(data, COUNT, MPI_BYTE, 0, 0, MPI_COMM_WORLD, &status));
        OK(MPI_Get_count_c(&status, MPI_BYTE, &count));
        OK(MPI_Get_count(&status, MPI_BYTE, &small));
        CHECK(holds(7) && count == COUNT && small == MPI_UNDEFINED);
    }

    MPI_Op op;
    void *never_touched = malloc(COUNT);
    uint8_t first = data[0], last = data[COUNT - 1];
    OK(MPI_Op_create(add_one, 1, &op));
    OK(MPI_Reduce_local_c(never_touched, data, COUNT, MPI_UINT8_T, op));
    CHECK(data[0] == (uint8_t)(first + 1) && data[COUNT - 1] == (uint8_t)(last + 1));
    return MPI_Finalize();
}
