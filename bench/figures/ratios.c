/* Times ripstop against itself, for the figures that no peer has.
 *
 *   ratios reproducible | exact | half | sweep
 *
 * The calls that are compared take turns in one job, so that all meet the same machine. Each time is
 * the lower quartile, over the rounds, of the slowest rank's mean.
 */
#include <math.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { PAIRS = 41, ROUNDS = 9, MAX_BYTES = 16 << 20, TERMS = 1000000, MAX_CASES = 256 };
static const double BATCH_SECONDS = 0.002;

static int rank;
static void *in, *out;

struct timed {
    void (*call)(const struct timed *);
    long bytes;
    MPI_Datatype type;
    MPI_Comm comm;
    double seconds;
};

static void allreduce(const struct timed *t) {
    int size;
    MPI_Type_size(t->type, &size);
    MPI_Allreduce(in, out, (int)(t->bytes / size), t->type, MPI_SUM, t->comm);
}

static void exact_sum(const struct timed *t) { MPIX_Sum_exact(in, TERMS, MPI_DOUBLE, out, t->comm); }

static void plain_sum(const struct timed *t) {
    double sum = 0;
    for (long i = 0; i < TERMS; i++) sum += ((double *)in)[i];
    MPI_Allreduce(&sum, out, 1, MPI_DOUBLE, MPI_SUM, t->comm);
}

static double seconds_a_call(const struct timed *t, int calls) {
    t->call(t);
    MPI_Barrier(MPI_COMM_WORLD);
    double start = MPI_Wtime();
    for (int i = 0; i < calls; i++) t->call(t);
    double seconds = (MPI_Wtime() - start) / calls;
    MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    return seconds;
}

static int ascending(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static void measure(struct timed *cases, int count) {
    static double samples[MAX_CASES][ROUNDS];
    int calls[MAX_CASES];
    for (int c = 0; c < count; c++) calls[c] = 1 + (int)(BATCH_SECONDS / seconds_a_call(&cases[c], 2));
    for (int round = 0; round < ROUNDS; round++)
        for (int c = 0; c < count; c++) samples[c][round] = seconds_a_call(&cases[c], calls[c]);
    for (int c = 0; c < count; c++) {
        qsort(samples[c], ROUNDS, sizeof(double), ascending);
        cases[c].seconds = samples[c][ROUNDS / 4];
    }
}

/* Prints the time of an allreduce of `type` on `comm` over that of floats on the world, by size. */
static void against_floats(const char *name, MPI_Datatype type, MPI_Comm comm) {
    double logs = 0, sizes = 0;
    if (!rank) printf("%-14s", name);
    for (long bytes = 8; bytes <= MAX_BYTES; bytes *= 8, sizes++) {
        struct timed pair[] = {{allreduce, bytes, MPI_FLOAT, MPI_COMM_WORLD, 0}, {allreduce, bytes, type, comm, 0}};
        measure(pair, 2);
        logs += log(pair[1].seconds / pair[0].seconds);
        if (!rank) printf("%6.2f", pair[1].seconds / pair[0].seconds);
    }
    if (!rank) printf("   geometric mean %.2f\n", exp(logs / sizes));
}

static void reproducible(void) {
    MPI_Info info;
    MPI_Comm comm;
    MPI_Info_create(&info);
    MPI_Info_set(info, "ripstop_reproducible", "true");
    MPI_Comm_dup_with_info(MPI_COMM_WORLD, info, &comm);
    against_floats("reproducible", MPI_FLOAT, comm);
    MPI_Comm_free(&comm);
    MPI_Info_free(&info);
}

static void exact(void) {
    for (long i = 0; i < TERMS; i++) ((double *)in)[i] = sin((double)i + rank) * pow(10, (double)(i % 7));
    struct timed pair[] = {{plain_sum, 0, MPI_DOUBLE, MPI_COMM_WORLD, 0}, {exact_sum, 0, MPI_DOUBLE, MPI_COMM_WORLD, 0}};
    measure(pair, 2);
    if (!rank)
        printf("exact sum %.0f us, plain %.0f us: %.2f\n", pair[1].seconds * 1e6, pair[0].seconds * 1e6,
               pair[1].seconds / pair[0].seconds);
}

/* The median of `a`'s time over `b`'s, taken in turns that are too short for the machine to change. */
static double paired_ratio(const struct timed *a, const struct timed *b) {
    int calls = 1 + (int)(1e-3 / a->seconds);
    double ratios[PAIRS];
    for (int pair = 0; pair < PAIRS; pair++) {
        double first = seconds_a_call(a, calls);
        ratios[pair] = first / seconds_a_call(b, calls);
    }
    qsort(ratios, PAIRS, sizeof *ratios, ascending);
    return ratios[PAIRS / 2];
}

/* Powers of two, their neighbours and the sizes half-way: which is slowest against a larger one? */
static void sweep(void) {
    struct timed cases[MAX_CASES];
    int count = 0;
    for (long power = 16; power < MAX_BYTES; power *= 2) {
        long sizes[] = {power - 4, power, power + 4, power + power / 2};
        for (int s = 0; s < 4; s++) cases[count++] = (struct timed){allreduce, sizes[s], MPI_FLOAT, MPI_COMM_WORLD, 0};
    }
    measure(cases, count);
    /* Among so many pairs noise alone makes steps, so each size is timed again beside its worst rival. */
    double worst = 0;
    long small = 0, large = 0;
    for (int a = 0; a + 1 < count; a++) {
        int rival = a + 1;
        for (int b = rival; b < count; b++)
            if (cases[b].seconds < cases[rival].seconds) rival = b;
        if (cases[a].seconds < cases[rival].seconds) continue;
        double step = paired_ratio(&cases[a], &cases[rival]);
        if (step > worst) worst = step, small = cases[a].bytes, large = cases[rival].bytes;
    }
    if (!rank) printf("of %d sizes, the worst is %ld B at %.2f times %ld B\n", count, small, worst, large);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    in = malloc(MAX_BYTES), out = malloc(MAX_BYTES);
    if (!in || !out) MPI_Abort(MPI_COMM_WORLD, 1);
    /* These bytes are ordinary numbers as floats, and as 16-bit floats of both kinds. */
    memset(in, 0x3c, MAX_BYTES);

    const char *figure = argc > 1 ? argv[1] : "";
    if (!strcmp(figure, "reproducible")) {
        reproducible();
    } else if (!strcmp(figure, "exact")) {
        exact();
    } else if (!strcmp(figure, "half")) {
        against_floats("f16", MPIX_C_FLOAT16, MPI_COMM_WORLD);
        against_floats("bf16", MPIX_BFLOAT16, MPI_COMM_WORLD);
    } else if (!strcmp(figure, "sweep")) {
        sweep();
    } else {
        if (!rank) fprintf(stderr, "usage: mpiexec -n N ratios reproducible | exact | half | sweep\n");
        MPI_Abort(MPI_COMM_WORLD, 2);
    }
    free(in);
    free(out);
    MPI_Finalize();
    return 0;
}
