/* Partitioned messages round a ring: any two cuts, any order, several threads, and mistakes. */
#include <pthread.h>

#include "check.h"

enum { THREADS = 4, ROUNDS = 3 };

static int next, previous;

static MPI_Request send_of(const int *data, int partitions, int each, int tag) {
    MPI_Request request;
    OK(MPI_Psend_init(data, partitions, each, MPI_INT, next, tag, MPI_COMM_WORLD, MPI_INFO_NULL, &request));
    return request;
}

static MPI_Request receive_of(int *data, int partitions, int each, int tag) {
    MPI_Request request;
    OK(MPI_Precv_init(data, partitions, each, MPI_INT, previous, tag, MPI_COMM_WORLD, MPI_INFO_NULL, &request));
    return request;
}

static int has_arrived(MPI_Request request, int partition) {
    int flag = -1;
    OK(MPI_Parrived(request, partition, &flag));
    return flag;
}

static void free_all(int count, MPI_Request *requests) {
    for (int i = 0; i < count; i++) OK(MPI_Request_free(&requests[i]));
}

static int value(int sender, int round, int index) { return index * 7 + round * 1000003 + sender; }

struct round {
    MPI_Request requests[2];
    int *out, *in, total, cuts[2], number;
};

struct share {
    struct round *round;
    int thread;
};

/* Fills every fourth partition, from the last, and then checks every fourth as it arrives. */
static void *work(void *argument) {
    struct share *share = argument;
    struct round *it = share->round;
    for (int part = it->cuts[0] - 1 - share->thread; part >= 0; part -= THREADS) {
        int each = it->total / it->cuts[0];
        for (int i = part * each; i < (part + 1) * each; i++) it->out[i] = value(rank, it->number, i);
        OK(MPI_Pready(part, it->requests[0]));
    }
    for (int part = share->thread; part < it->cuts[1]; part += THREADS) {
        int each = it->total / it->cuts[1];
        while (!has_arrived(it->requests[1], part)) continue;
        for (int i = part * each; i < (part + 1) * each; i++) CHECK(it->in[i] == value(previous, it->number, i));
    }
    return NULL;
}

static void threads_fill_and_read(int total, int sent, int received) {
    struct round it = {.total = total, .cuts = {sent, received}};
    it.out = calloc(total + 1, sizeof(int));
    it.in = calloc(total + 1, sizeof(int));
    it.requests[0] = send_of(it.out, sent, sent ? total / sent : 0, 5);
    it.requests[1] = receive_of(it.in, received, received ? total / received : 0, 5);
    for (it.number = 0; it.number < ROUNDS; it.number++) {
        pthread_t threads[THREADS];
        struct share shares[THREADS];
        MPI_Status statuses[2];
        int count;
        OK(MPI_Startall(2, it.requests));
        for (int i = 0; i < THREADS; i++) {
            shares[i] = (struct share){&it, i};
            CHECK(pthread_create(&threads[i], NULL, work, &shares[i]) == 0);
        }
        /* One thread may wait for the requests while the others use them. */
        if (it.number == 1) OK(MPI_Waitall(2, it.requests, statuses));
        for (int i = 0; i < THREADS; i++) CHECK(pthread_join(threads[i], NULL) == 0);
        if (it.number != 1) OK(MPI_Waitall(2, it.requests, statuses));
        OK(MPI_Get_count(&statuses[1], MPI_INT, &count));
        CHECK(count == total && statuses[1].MPI_SOURCE == previous && statuses[1].MPI_TAG == 5);
    }
    free_all(2, it.requests);
    free(it.out);
    free(it.in);
}

/* A ready partition is not held back for the others, however small. No other receive can take it. */
static void one_partition_goes_ahead(void) {
    int out[3] = {rank, 1, 2}, in[3] = {-1, -1, -1}, found, done;
    MPI_Request both[2] = {send_of(out, 3, 1, 0), receive_of(in, 3, 1, 0)};
    CHECK(has_arrived(both[1], 0) && has_arrived(MPI_REQUEST_NULL, 0));
    OK(MPI_Startall(2, both));
    OK(MPI_Pready(0, both[0]));
    while (!has_arrived(both[1], 0)) continue;
    CHECK(in[0] == previous && !has_arrived(both[1], 1));
    OK(MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE));
    OK(MPI_Test(&both[0], &done, MPI_STATUS_IGNORE));
    CHECK(!found && !done);
    OK(MPI_Barrier(MPI_COMM_WORLD));
    OK(MPI_Pready_list(2, (int[]){2, 1}, both[0]));
    OK(MPI_Waitall(2, both, MPI_STATUSES_IGNORE));
    CHECK(in[1] == 1 && in[2] == 2);
    free_all(2, both);
}

static void exchange(MPI_Request send, MPI_Request receive) {
    MPI_Request both[2] = {send, receive};
    OK(MPI_Startall(2, both));
    OK(MPI_Pready(0, send));
    OK(MPI_Waitall(2, both, MPI_STATUSES_IGNORE));
    free_all(2, both);
}

static void requests_pair_in_the_order_of_their_making(void) {
    int out[2] = {10, 11}, in[2] = {0, 0};
    MPI_Request sends[2] = {send_of(&out[0], 1, 1, 9), send_of(&out[1], 1, 1, 9)};
    MPI_Request receives[2] = {receive_of(&in[0], 1, 1, 9), receive_of(&in[1], 1, 1, 9)};
    exchange(sends[1], receives[1]);
    exchange(sends[0], receives[0]);
    CHECK(in[0] == 10 && in[1] == 11);
}

/* An earlier send, receive or both are never started, and are freed before or after the next pair's round. */
static void unused_requests_mislead_nobody(void) {
    enum { NONE, EARLY, LATE };
    const int cases[][2] = {{EARLY, NONE}, {NONE, EARLY}, {EARLY, EARLY}, {EARLY, LATE}, {LATE, EARLY}};
    for (int i = 0; i < 5; i++) {
        int spare = -1, in = -1;
        MPI_Request unused[2] = {MPI_REQUEST_NULL, MPI_REQUEST_NULL};
        if (cases[i][0] != NONE) unused[0] = send_of(&spare, 1, 1, 9);
        if (cases[i][1] != NONE) unused[1] = receive_of(&spare, 1, 1, 9);
        for (int side = 0; side < 2; side++) free_all(cases[i][side] == EARLY, &unused[side]);
        exchange(send_of(&i, 1, 1, 9), receive_of(&in, 1, 1, 9));
        for (int side = 0; side < 2; side++) free_all(cases[i][side] == LATE, &unused[side]);
        CHECK(in == i && spare == -1);
    }
}

static void gaps_and_other_groups(void) {
    MPI_Comm comm = size > 1 && size % 2 == 0 ? evens_and_odds(MPI_COMM_WORLD) : MPI_COMM_SELF;
    int out[12], in[6], peer;
    MPI_Datatype spaced;
    MPI_Request both[2];
    for (int i = 0; i < 12; i++) out[i] = i;
    OK(MPI_Comm_rank(comm, &peer));
    OK(MPI_Type_create_resized(MPI_INT, 0, 2 * sizeof(int), &spaced));
    OK(MPI_Type_commit(&spaced));
    OK(MPI_Psend_init(out, 3, 2, spaced, peer, 0, comm, MPI_INFO_NULL, &both[0]));
    OK(MPI_Precv_init(in, 2, 3, MPI_INT, peer, 0, comm, MPI_INFO_NULL, &both[1]));
    OK(MPI_Type_free(&spaced));
    if (comm != MPI_COMM_SELF) OK(MPI_Comm_free(&comm));
    OK(MPI_Startall(2, both));
    OK(MPI_Pready_range(1, 2, both[0]));
    while (!has_arrived(both[1], 1)) continue;
    OK(MPI_Pready(0, both[0]));
    OK(MPI_Waitall(2, both, MPI_STATUSES_IGNORE));
    for (int i = 0; i < 6; i++) CHECK(in[i] == 2 * i);
    free_all(2, both);
}

static void nobody_at_the_other_end(void) {
    int data = 3;
    MPI_Request both[2];
    MPI_Status statuses[2];
    OK(MPI_Psend_init(&data, 1, 1, MPI_INT, MPI_PROC_NULL, 0, MPI_COMM_WORLD, MPI_INFO_NULL, &both[0]));
    OK(MPI_Precv_init(&data, 1, 1, MPI_INT, MPI_PROC_NULL, 0, MPI_COMM_WORLD, MPI_INFO_NULL, &both[1]));
    OK(MPI_Startall(2, both));
    OK(MPI_Pready(0, both[0]));
    CHECK(has_arrived(both[1], 0));
    OK(MPI_Waitall(2, both, statuses));
    CHECK(statuses[1].MPI_SOURCE == MPI_PROC_NULL && data == 3);
    free_all(2, both);
}

static void mistakes(void) {
    int out[4] = {1, 2, 3, 4}, in[4] = {0}, flag;
    MPI_Request other, both[2] = {send_of(out, 4, 1, 0), receive_of(in, 3, 1, 0)};
    FAILS(MPI_ERR_RANK, MPI_Precv_init(in, 1, 1, MPI_INT, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, MPI_INFO_NULL, &other));
    FAILS(MPI_ERR_TAG, MPI_Precv_init(in, 1, 1, MPI_INT, 0, MPI_ANY_TAG, MPI_COMM_WORLD, MPI_INFO_NULL, &other));
    FAILS(MPI_ERR_ARG, MPI_Psend_init(out, -1, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_INFO_NULL, &other));
    FAILS(MPI_ERR_COUNT, MPI_Psend_init(out, 8, 1LL << 61, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_INFO_NULL, &other));
    OK(MPI_Send_init(out, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, &other));
    FAILS(MPI_ERR_REQUEST, MPI_Pready(0, other));
    OK(MPI_Request_free(&other));
    FAILS(MPI_ERR_REQUEST, MPI_Pready(0, both[0]));
    OK(MPI_Startall(2, both));
    FAILS(MPI_ERR_REQUEST, MPI_Pready(0, both[1]));
    FAILS(MPI_ERR_REQUEST, MPI_Parrived(both[0], 0, &flag));
    FAILS(MPI_ERR_REQUEST, MPI_Request_free(&both[0]));
    FAILS(MPI_ERR_REQUEST, MPI_Cancel(&both[1]));
    FAILS(MPI_ERR_ARG, MPI_Pready(4, both[0]));
    FAILS(MPI_ERR_ARG, MPI_Pready_range(2, 1, both[0]));
    FAILS(MPI_ERR_ARG, MPI_Pready_list(3, ((int[]){0, 1, 0}), both[0]));
    OK(MPI_Pready_range(0, 3, both[0]));
    OK(MPI_Wait(&both[0], MPI_STATUS_IGNORE));
    FAILS(MPI_ERR_TRUNCATE, MPI_Wait(&both[1], MPI_STATUS_IGNORE));
    CHECK(in[2] == 3 && in[3] == 0);
    free_all(2, both);
}

static void a_revocation_ends_a_round(void) {
    MPI_Comm comm;
    MPI_Request request;
    int data;
    OK(MPI_Comm_dup(MPI_COMM_WORLD, &comm));
    OK(MPI_Precv_init(&data, 1, 1, MPI_INT, previous, 0, comm, MPI_INFO_NULL, &request));
    OK(MPI_Start(&request));
    OK(MPI_Barrier(MPI_COMM_WORLD));
    if (rank == 0) OK(MPIX_Comm_revoke(comm));
    FAILS(MPIX_ERR_REVOKED, MPI_Wait(&request, MPI_STATUS_IGNORE));
    free_all(1, &request);
    OK(MPI_Comm_free(&comm));
}

/* The job is ended with a message. */
static void forget_a_partition(void) {
    int data[3] = {0};
    OK(MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL));
    MPI_Request request = rank == 0 ? send_of(data, 3, 1, 4) : receive_of(data, 3, 1, 4);
    OK(MPI_Start(&request));
    if (rank == 0) OK(MPI_Pready(1, request));
    OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
}

int main(int argc, char **argv) {
    start(MPI_THREAD_MULTIPLE);
    next = (rank + 1) % size;
    previous = (rank + size - 1) % size;
    if (argc == 2 && strcmp(argv[1], "forgotten") == 0) forget_a_partition();
    const int cases[][3] = {{0, 0, 0}, {0, 3, 2}, {60, 1, 1}, {60, 12, 5}, {360000, 3, 8}, {360000, 900, 4}};
    for (int i = 0; i < 6; i++) threads_fill_and_read(cases[i][0], cases[i][1], cases[i][2]);
    one_partition_goes_ahead();
    requests_pair_in_the_order_of_their_making();
    unused_requests_mislead_nobody();
    gaps_and_other_groups();
    nobody_at_the_other_end();
    mistakes();
    a_revocation_ends_a_round();
    return MPI_Finalize();
}
