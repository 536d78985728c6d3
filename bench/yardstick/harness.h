/* The measuring method of timings.c and patterns.c: the median over several batches of the slowest
 * rank's mean time a call.
 */
#ifndef HARNESS_H
#define HARNESS_H

#include <mpi.h>
#include <stdlib.h>

enum { BATCHES = 7 };
static const double BATCH_SECONDS = 0.008;

/* A call adds to this the time that it wants left out. Batches are sized by their whole time. */
static double untimed_seconds;

struct seconds_a_call {
    double whole, timed;
};

static struct seconds_a_call batch(void (*call)(int), int n, int calls) {
    untimed_seconds = 0;
    MPI_Barrier(MPI_COMM_WORLD);
    double start = MPI_Wtime();
    for (int i = 0; i < calls; i++) call(n);
    double whole = MPI_Wtime() - start, mine[2] = {whole, whole - untimed_seconds}, slowest[2];
    MPI_Allreduce(mine, slowest, 2, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    return (struct seconds_a_call){slowest[0] / calls, slowest[1] / calls};
}

static int ascending(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double median_seconds(void (*call)(int), int n) {
    int calls = 2;
    while (batch(call, n, calls).whole * calls < BATCH_SECONDS / 2) calls *= 2;
    double batches[BATCHES];
    for (int b = 0; b < BATCHES; b++) batches[b] = batch(call, n, calls).timed;
    qsort(batches, BATCHES, sizeof *batches, ascending);
    return batches[BATCHES / 2];
}

#endif
