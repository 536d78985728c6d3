/* Ways to begin and end, chosen by the argument. Most end the job with a message. */
#include <pthread.h>
#include <unistd.h>

#include "check.h"

static void use_a_session(void) {
    MPI_Session session;
    MPI_Group group;
    MPI_Comm comm;
    int count = 1;
    OK(MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_RETURN, &session));
    FAILS(MPI_ERR_ARG, MPI_Group_from_session_pset(session, "mpi://NOWHERE", &group));
    OK(MPI_Group_from_session_pset(session, "mpi://WORLD", &group));
    OK(MPI_Comm_create_from_group(group, "test", MPI_INFO_NULL, MPI_ERRORS_RETURN, &comm));
    OK(MPI_Comm_size(comm, &size));
    OK(MPI_Allreduce(MPI_IN_PLACE, &count, 1, MPI_INT, MPI_SUM, comm));
    CHECK(count == size);
    OK(MPI_Comm_free(&comm));
    OK(MPI_Session_finalize(&session));
}

/* The job's odd ranks never use MPI. With `waits`, the even ones make the mistake of counting on them. */
static void use_a_session_among_evens(int waits) {
    MPI_Session session;
    MPI_Group all, evens;
    MPI_Comm comm;
    int count = 1;
    OK(MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session));
    OK(MPI_Group_from_session_pset(session, "mpi://WORLD", &all));
    OK(MPI_Group_size(all, &size));
    OK(MPI_Group_range_incl(all, 1, (int[][3]){{0, size - 1, 2}}, &evens));
    OK(MPI_Comm_create_from_group(waits ? all : evens, "evens", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm));
    OK(MPI_Allreduce(MPI_IN_PLACE, &count, 1, MPI_INT, MPI_SUM, comm));
    CHECK(count == (size + 1) / 2);
    OK(MPI_Session_finalize(&session));
}

static void *hold_the_input(void *ready) {
    flockfile(stdin);
    pthread_barrier_wait(ready);
    for (;;) pause();
    return NULL;
}

/* A thread that waits in fgets holds the lock of stdin, as this one does. */
static void abort_beside_a_reader(void) {
    pthread_t reader;
    pthread_barrier_t ready;
    pthread_barrier_init(&ready, NULL, 2);
    CHECK(pthread_create(&reader, NULL, hold_the_input, &ready) == 0);
    pthread_barrier_wait(&ready);
    MPI_Abort(MPI_COMM_WORLD, 43);
}

int main(int argc, char **argv) {
    CHECK(argc == 2);
    float x = 0, y;
    if (strcmp(argv[1], "early") == 0) MPI_Barrier(MPI_COMM_WORLD);
    if (strcmp(argv[1], "evens") == 0 || strcmp(argv[1], "expectant") == 0) {
        if (atoi(getenv("PMI_RANK")) % 2 == 0) use_a_session_among_evens(strcmp(argv[1], "evens") != 0);
        return 0;
    }
    if (strcmp(argv[1], "sessions") == 0 || strcmp(argv[1], "mixed") == 0) {
        use_a_session();
        use_a_session();
        if (strcmp(argv[1], "sessions") == 0) return 0;
    }
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (strcmp(argv[1], "twice") == 0) MPI_Init(&argc, &argv);
    if (strcmp(argv[1], "buffered") == 0 && rank == 0) {
        printf("still in the buffer\n");
        MPI_Abort(MPI_COMM_WORLD, 256);
    }
    if (strcmp(argv[1], "fatal") == 0) MPI_Allreduce(&x, &y, 1, MPI_FLOAT, MPI_BXOR, MPI_COMM_WORLD);
    if (strcmp(argv[1], "abort") == 0 && rank == 1) MPI_Abort(MPI_COMM_WORLD, 42);
    if (strcmp(argv[1], "reading") == 0 && rank == 0) abort_beside_a_reader();
    if (strcmp(argv[1], "refused") == 0) {
        MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
        for (int i = 0; i < 2; i++) FAILS(MPI_ERR_UNSUPPORTED_OPERATION, MPI_Register_datarep("mine", NULL, NULL, NULL, NULL));
    }
    MPI_Finalize();
    if (strcmp(argv[1], "late") == 0) MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (strcmp(argv[1], "mixed") == 0) use_a_session();
    return 0;
}
