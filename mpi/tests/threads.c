/* Threads that communicate, make communicators and cancel each other's requests, all at once. */
#include <pthread.h>
#include <unistd.h>

#include "check.h"

enum { THREADS = 4, ROUNDS = 12 };

static void *work(void *argument) {
    MPI_Comm parent = *(MPI_Comm *)argument;
    int tag = MPI_Comm_toint(parent) & 0xff, is_main;
    OK(MPI_Is_thread_main(&is_main));
    CHECK(!is_main);
    for (int round = 0; round < ROUNDS; round++) {
        MPI_Comm comm;
        MPI_Request requests[2];
        if (size > 1 && round % 3 == 0) {
            MPI_Comm inter = evens_and_odds(parent);
            OK(MPI_Intercomm_merge(inter, rank % 2, &comm));
            OK(MPI_Comm_free(&inter));
        } else if (round % 3 == 1) {
            OK(MPI_Comm_idup(parent, &comm, requests));
            OK(MPI_Wait(requests, MPI_STATUS_IGNORE));
        } else {
            OK(MPI_Comm_split(parent, 0, -rank, &comm));
        }
        int mine = tag * 100 + round, sum, theirs;
        OK(MPI_Iallreduce(&mine, &sum, 1, MPI_INT, MPI_SUM, comm, &requests[0]));
        OK(MPI_Irecv(&theirs, 1, MPI_INT, MPI_ANY_SOURCE, tag, MPI_COMM_WORLD, &requests[1]));
        OK(MPI_Comm_free(&comm));
        OK(MPI_Ssend(&mine, 1, MPI_INT, (rank + 1) % size, tag, MPI_COMM_WORLD));
        OK(MPI_Waitall(2, requests, MPI_STATUSES_IGNORE));
        CHECK(sum == mine * size && theirs == mine);
    }
    return NULL;
}

static void *cancel_soon(void *request) {
    usleep(20000);
    OK(MPI_Cancel(request));
    return NULL;
}

static void *complete_soon(void *request) {
    usleep(20000);
    OK(MPI_Grequest_complete(*(MPI_Request *)request));
    return NULL;
}

static int query(void *state, MPI_Status *status) {
    *(int *)state += 1;
    return MPI_Status_set_cancelled(status, 1);
}

static int release(void *state) {
    *(int *)state *= 10;
    return MPI_SUCCESS;
}

static void wait_for_other_thread(MPI_Request request, void *(*finish)(void *)) {
    MPI_Request copy = request;
    MPI_Status status;
    pthread_t thread;
    int cancelled;
    CHECK(pthread_create(&thread, NULL, finish, &copy) == 0);
    OK(MPI_Wait(&request, &status));
    OK(MPI_Test_cancelled(&status, &cancelled));
    CHECK(cancelled && pthread_join(thread, NULL) == 0);
}

int main(void) {
    MPI_Comm parents[THREADS];
    pthread_t threads[THREADS];
    start(MPI_THREAD_MULTIPLE);
    for (int i = 0; i < THREADS; i++) OK(MPI_Comm_dup(MPI_COMM_WORLD, &parents[i]));
    for (int i = 0; i < THREADS; i++) CHECK(pthread_create(&threads[i], NULL, work, &parents[i]) == 0);
    for (int i = 0; i < THREADS; i++) CHECK(pthread_join(threads[i], NULL) == 0);

    MPI_Request request;
    int calls = 0;
    OK(MPI_Irecv(NULL, 0, MPI_INT, MPI_ANY_SOURCE, 0, parents[0], &request));
    wait_for_other_thread(request, cancel_soon);
    OK(MPI_Grequest_start(query, release, NULL, &calls, &request));
    wait_for_other_thread(request, complete_soon);
    CHECK(calls == 10);
    return MPI_Finalize();
}
