/* What the test programs share. A failed check names its line and ends the job. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int rank, size;

#define CHECK(condition) \
    do { \
        if (!(condition)) { \
            fprintf(stderr, "%s:%d: rank %d: failed: %s\n", __FILE__, __LINE__, rank, #condition); \
            exit(1); \
        } \
    } while (0)
#define OK(call) CHECK((call) == MPI_SUCCESS)
#define FAILS(expected, call) CHECK(class_of(call) == (expected))

static inline int class_of(int code) {
    int found = -1;
    MPI_Error_class(code, &found);
    return found;
}

static inline int mentions(int code, const char *word) {
    char text[MPI_MAX_ERROR_STRING];
    int length;
    MPI_Error_string(code, text, &length);
    return strstr(text, word) != NULL;
}

/* Starts MPI with errors returned. */
static inline void start(int thread_level) {
    int provided;
    OK(MPI_Init_thread(NULL, NULL, thread_level, &provided));
    CHECK(provided == thread_level);
    OK(MPI_Comm_rank(MPI_COMM_WORLD, &rank));
    OK(MPI_Comm_size(MPI_COMM_WORLD, &size));
    OK(MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN));
    OK(MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN));
}

/* An intercommunicator between the even and the odd ranks of `comm`, which is like the world. */
static inline MPI_Comm evens_and_odds(MPI_Comm comm) {
    MPI_Comm half, both;
    OK(MPI_Comm_split(comm, rank % 2, rank, &half));
    OK(MPI_Intercomm_create(half, 0, comm, 1 - rank % 2, 7, &both));
    OK(MPI_Comm_free(&half));
    return both;
}
