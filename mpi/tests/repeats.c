/* Calls that the library may recognise from before, or finish by a short cut. */
#include "check.h"

enum { ROOM = 40, MOST_RANKS = 16 };

static int value(int from, int to, int index, int step) { return ((step * 16 + from) * 16 + to) * ROOM + index; }

/* The arrays and buffers never move, and each step changes one other thing or nothing. */
static void uneven_blocks_in_the_same_arrays(void) {
    static int in[MOST_RANKS * ROOM], out[MOST_RANKS * ROOM];
    int sent[MOST_RANKS], received[MOST_RANKS], starts[MOST_RANKS], places[MOST_RANKS];
    for (int step = 0; step < 200; step++) {
        /* Twelve forms, each made twice: more than are remembered. */
        int longer = step / 2 % 3, shift = step / 6 % 2, stride = 1 + step / 12 % 2;
        MPI_Datatype type;
        OK(MPI_Type_create_resized(MPI_INT, 0, stride * (MPI_Aint)sizeof(int), &type));
        OK(MPI_Type_commit(&type));
        for (int peer = 0; peer < size; peer++) {
            sent[peer] = (rank + 2 * peer) % 4 + longer, received[peer] = (peer + 2 * rank) % 4 + longer;
            starts[peer] = peer * ROOM, places[peer] = peer * ROOM / stride + shift;
            for (int i = 0; i < ROOM; i++) in[peer * ROOM + i] = value(rank, peer, i, step), out[peer * ROOM + i] = -1;
        }
        OK(MPI_Alltoallv(in, sent, starts, MPI_INT, out, received, places, stride == 1 ? MPI_INT : type, MPI_COMM_WORLD));
        OK(MPI_Type_free(&type));
        for (int peer = 0; peer < size; peer++) {
            for (int i = 0; i < ROOM; i++) {
                int item = i / stride - shift, is_written = i % stride == 0 && item >= 0 && item < received[peer];
                CHECK(out[peer * ROOM + i] == (is_written ? value(peer, rank, item, step) : -1));
            }
        }
    }
}

/* A new datatype may lie where a freed one did. */
static void another_layout_or_root_for_the_same_buffer(void) {
    int data[ROOM];
    for (int step = 0; step < 60; step++) {
        int stride = 2 + step % 3, root = step / 3 % size;
        MPI_Datatype type;
        OK(MPI_Type_vector(ROOM / 4, 1, stride, MPI_INT, &type));
        OK(MPI_Type_commit(&type));
        for (int again = 0; again < 2; again++) {
            for (int i = 0; i < ROOM; i++) data[i] = value(rank, again, i, step);
            OK(MPI_Bcast(data, 1, type, root, MPI_COMM_WORLD));
            for (int i = 0; i < ROOM; i++)
                CHECK(data[i] == value(i % stride == 0 && i / stride < ROOM / 4 ? root : rank, again, i, step));
        }
        OK(MPI_Type_free(&type));
    }
}

static void messages_to_oneself_keep_their_order(int count) {
    int *data = calloc(4 * (size_t)count, sizeof *data), *first = data, *second = data + count;
    MPI_Request requests[4];
    for (int i = 0; i < 2 * count; i++) data[i] = i + 1;
    /* The first has left before any receive, and the second finds one posted. */
    OK(MPI_Isend(first, count, MPI_INT, rank, 0, MPI_COMM_WORLD, &requests[0]));
    OK(MPI_Irecv(data + 2 * count, count, MPI_INT, rank, 0, MPI_COMM_WORLD, &requests[1]));
    OK(MPI_Irecv(data + 3 * count, count, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &requests[2]));
    OK(MPI_Isend(second, count, MPI_INT, rank, 0, MPI_COMM_WORLD, &requests[3]));
    MPI_Status statuses[4];
    OK(MPI_Waitall(4, requests, statuses));
    CHECK(statuses[2].MPI_SOURCE == rank && statuses[2].MPI_TAG == 0);
    CHECK(memcmp(data, data + 2 * count, 2 * count * sizeof *data) == 0);
    free(data);
}

static void a_message_to_oneself_writes_only_its_receive(void) {
    const int in[6] = {1, 2, 3, 4, 5, 6};
    MPI_Datatype gaps;
    OK(MPI_Type_vector(2, 1, 2, MPI_INT, &gaps));
    OK(MPI_Type_commit(&gaps));
    for (int has_gaps = 0; has_gaps < 2; has_gaps++) {
        for (int count = 0; count <= 6; count += 2) {
            int out[6] = {0}, wanted[6] = {0};
            MPI_Request request;
            OK(MPI_Irecv(out, has_gaps ? 1 : 2, has_gaps ? gaps : MPI_INT, rank, 0, MPI_COMM_WORLD, &request));
            OK(MPI_Send(in, count, MPI_INT, rank, 0, MPI_COMM_WORLD));
            FAILS(count > 2 ? MPI_ERR_TRUNCATE : MPI_SUCCESS, MPI_Wait(&request, MPI_STATUS_IGNORE));
            if (count > 0) wanted[0] = 1, wanted[1 + has_gaps] = 2;
            CHECK(memcmp(out, wanted, sizeof out) == 0);
        }
    }
    OK(MPI_Type_free(&gaps));
}

int main(void) {
    start(MPI_THREAD_SINGLE);
    CHECK(size <= MOST_RANKS);
    uneven_blocks_in_the_same_arrays();
    another_layout_or_root_for_the_same_buffer();
    for (int count = 1; count <= 1 << 20; count *= 16) messages_to_oneself_keep_their_order(count);
    a_message_to_oneself_writes_only_its_receive();
    return MPI_Finalize();
}
