/* Makes the mistake that its argument names, on the last rank. ci/suites/mistakes says what must
 * be printed, and finds the lines that messages point to by their comments. */
#include <unistd.h>

#include "check.h"

#define WORLD MPI_COMM_WORLD
#define IS(name) (strcmp(argv[1], name) == 0)
enum { COUNT = 1000 };

static float in[COUNT], out[COUNT];

static void usual(void) {
    MPI_Allreduce(in, out, COUNT, MPI_FLOAT, MPI_SUM, WORLD); /* usual */
}

static void fail_checks(void) {
    MPI_Request request;
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    int code = MPI_Allreduce(in, in + 10, 20, MPI_FLOAT, MPI_SUM, WORLD);
    CHECK(class_of(code) == MPI_ERR_BUFFER && mentions(code, "overlaps its own send buffer"));

    OK(MPI_Irecv(out, 20, MPI_FLOAT, rank, 0, WORLD, &request));
    code = MPI_Send(out + 19, 1, MPI_FLOAT, rank, 0, WORLD);
    CHECK(mentions(code, "overlaps the receive buffer of an unfinished MPI_Recv"));
    OK(MPI_Send(out + 20, 1, MPI_FLOAT, rank, 0, WORLD));
    OK(MPI_Wait(&request, MPI_STATUS_IGNORE));

    OK(MPI_Send_init(in, COUNT, MPI_FLOAT, rank, 0, WORLD, &request));
    for (int change = 0; change < 2; change++) {
        OK(MPI_Start(&request));
        in[COUNT - 1] += change;
        OK(MPI_Recv(out, COUNT, MPI_FLOAT, rank, 0, WORLD, MPI_STATUS_IGNORE));
        code = MPI_Wait(&request, MPI_STATUS_IGNORE);
        CHECK(change ? mentions(code, "changed in flight") : code == MPI_SUCCESS);
    }
    OK(MPI_Request_free(&request));

    MPI_Comm leaked;
    OK(MPI_Comm_dup(WORLD, &leaked));
    if (rank == size - 1) OK(MPI_Irecv(out, 1, MPI_FLOAT, rank, 1, WORLD, &request));
}

/* Valgrind complains if a value that decides this branch is undefined. */
static void use(const float *values, int count, int stride) {
    for (int index = 0; index < count; index++) CHECK(values[index * stride] == 0);
}

/* Receives into fresh memory, by each way that data travels. */
static void be_clean(void) {
    enum { LONG = 100000 };
    float *zeros = calloc(LONG, sizeof *zeros);
    MPI_Datatype strided;
    MPI_Type_vector(COUNT, 1, 2, MPI_FLOAT, &strided);
    MPI_Type_commit(&strided);
    int next = (rank + 1) % size, previous = (rank + size - 1) % size;
    for (int count = 1; count <= LONG; count *= 10) {
        float *sum = malloc(count * sizeof *sum), *copy = malloc(count * sizeof *copy);
        MPI_Allreduce(zeros, sum, count, MPI_FLOAT, MPI_SUM, WORLD);
        MPI_Sendrecv(sum, count, MPI_FLOAT, next, 0, copy, count, MPI_FLOAT, previous, 0, WORLD,
                     MPI_STATUS_IGNORE);
        use(copy, count, 1);
        free(sum), free(copy);
    }
    float *gaps = malloc(2 * COUNT * sizeof *gaps);
    for (int index = 0; rank == 0 && index < COUNT; index++) gaps[2 * index] = 0;
    MPI_Bcast(gaps, 1, strided, 0, WORLD);
    use(gaps, COUNT, 2);
    MPI_Type_free(&strided);
    free(gaps), free(zeros);
}

static void misuse_memory(void) {
    float *fresh = malloc(4 * sizeof *fresh);
    MPI_Request request;
    MPI_Irecv(fresh, 5, MPI_FLOAT, rank, 0, WORLD, &request); /* short */
    MPI_Send(in, 1, MPI_FLOAT, rank, 0, WORLD);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Send(fresh, 1, MPI_FLOAT, rank, 0, WORLD);
    MPI_Send(fresh, 2, MPI_FLOAT, rank, 0, WORLD); /* undefined */
    free(fresh);
}

int main(int argc, char **argv) {
    int provided;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    MPI_Barrier(WORLD);
    if (IS("checks")) fail_checks();
    else if (IS("clean")) be_clean();
    else if (IS("memory")) misuse_memory();
    else if (IS("roots")) MPI_Bcast(in, 1, MPI_FLOAT, rank, WORLD);
    else if (rank < size - 1) usual();
    else if (IS("call")) MPI_Bcast(in, COUNT, MPI_FLOAT, 0, WORLD); /* call */
    else if (IS("receive")) MPI_Recv(in, 1, MPI_FLOAT, 0, 7, WORLD, MPI_STATUS_IGNORE); /* receive */
    else if (IS("late")) sleep(2), usual();
    else if (IS("busy")) {
        /* It computes until the file that it is given has gone. */
        puts("computing"), fflush(stdout);
        while (access(argv[2], F_OK) == 0) usleep(50000);
        usual();
    } else CHECK(IS("skip"));
    return MPI_Finalize();
}
