/* Messages and collectives of more than 2^31 bytes, on two ranks of about 4.5 GiB each. */
#include <stdint.h>

#include "check.h"

static const MPI_Count BYTES = (1LL << 31) + 4104;
static uint8_t *first, *second;

/* Differs between any two places that a truncated offset would confuse. */
static uint8_t pattern(int owner, MPI_Count at) {
    return (uint8_t)(((uint64_t)at * 0x9e3779b97f4a7c15u >> 56) + (uint64_t)owner * 101);
}

static void fill(uint8_t *buffer, int owner) {
    for (MPI_Count at = 0; at < BYTES; at++) buffer[at] = pattern(owner, at);
}

/* Whether `len` bytes are the owner's pattern, from `start` on. */
static int holds(const uint8_t *buffer, MPI_Count len, int owner, MPI_Count start) {
    for (MPI_Count at = 0; at < len; at++) {
        if (buffer[at] != pattern(owner, start + at)) return 0;
    }
    return 1;
}

static void message(void) {
    MPI_Status status;
    MPI_Sendrecv_c(first, BYTES, MPI_BYTE, 1 - rank, 0, second, BYTES, MPI_BYTE, 1 - rank, 0,
                   MPI_COMM_WORLD, &status);
    CHECK(holds(second, BYTES, 1 - rank, 0));
    MPI_Count count;
    int narrow;
    MPI_Get_count_c(&status, MPI_BYTE, &count);
    MPI_Get_count(&status, MPI_BYTE, &narrow);
    CHECK(count == BYTES && narrow == MPI_UNDEFINED);
}

/* One item of a type that lays words out backwards. */
static void scattered_message(void) {
    MPI_Count words = BYTES / 8, bytes, elements;
    MPI_Datatype backwards;
    MPI_Status status;
    MPI_Type_vector_c(words, 8, -8, MPI_BYTE, &backwards);
    MPI_Type_commit(&backwards);
    MPI_Type_size_c(backwards, &bytes);
    MPI_Sendrecv_c(first, BYTES, MPI_BYTE, 1 - rank, 0, second + BYTES - 8, 1, backwards, 1 - rank,
                   0, MPI_COMM_WORLD, &status);
    MPI_Get_elements_c(&status, backwards, &elements);
    CHECK(bytes == BYTES && elements == BYTES);
    for (MPI_Count at = 0; at < BYTES; at += 8) {
        CHECK(holds(second + BYTES - 8 - at, 8, 1 - rank, at));
    }
    MPI_Type_free(&backwards);
}

static void bcast(void) {
    MPI_Request request;
    MPI_Ibcast_c(rank == 1 ? first : second, BYTES, MPI_BYTE, 1, MPI_COMM_WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK(holds(rank == 1 ? first : second, BYTES, 1, 0));
}

static void allreduce(void) {
    MPI_Allreduce_c(first, second, BYTES, MPI_UINT8_T, MPI_SUM, MPI_COMM_WORLD);
    for (MPI_Count at = 0; at < BYTES; at++) {
        CHECK(second[at] == (uint8_t)(pattern(0, at) + pattern(1, at)));
    }
}

/* A count and a displacement that are both too large for an int. */
static void allgatherv(void) {
    MPI_Count counts[2] = {BYTES - 8, 8};
    MPI_Aint displacements[2] = {0, BYTES - 8};
    MPI_Allgatherv_c(first, counts[rank], MPI_BYTE, second, counts, displacements, MPI_BYTE,
                     MPI_COMM_WORLD);
    CHECK(holds(second, BYTES - 8, 0, 0) && holds(second + BYTES - 8, 8, 1, 0));
}

/* Counts that fit an int, of a buffer whose size does not. */
static void alltoall(void) {
    MPI_Count half = BYTES / 2;
    MPI_Alltoall(first, (int)half, MPI_BYTE, second, (int)half, MPI_BYTE, MPI_COMM_WORLD);
    CHECK(holds(second, half, 0, rank * half) && holds(second + half, half, 1, rank * half));
}

static void add_one(void *in, void *inout, int *count, MPI_Datatype *type) {
    (void)in, (void)type;
    for (int i = 0; i < *count; i++) ((uint8_t *)inout)[i]++;
}

/* An operation made by MPI_Op_create cannot be told the whole count at once. */
static void users_operation(void) {
    MPI_Op op;
    uint8_t head = second[0], tail = second[BYTES - 1];
    MPI_Op_create(add_one, 1, &op);
    MPI_Reduce_local_c(first, second, BYTES, MPI_UINT8_T, op);
    CHECK(second[0] == (uint8_t)(head + 1) && second[BYTES - 1] == (uint8_t)(tail + 1));
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    first = malloc((size_t)BYTES);
    second = malloc((size_t)BYTES);
    CHECK(size == 2 && first && second);
    fill(first, rank);
    /* Each leaves `second` wrong for the next. */
    message();
    scattered_message();
    bcast();
    allreduce();
    allgatherv();
    alltoall();
    users_operation();
    if (rank == 0) printf("messages and collectives of %lld bytes are right\n", (long long)BYTES);
    return MPI_Finalize();
}
