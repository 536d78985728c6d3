/* Handles in a program that was built with Open MPI's header. Given a library of another ABI, it
 * loads that too: before MPI_Init, or with a second argument after. */
#include <dlfcn.h>

#include "../check.h"

/* Only ripstop's library has MPIX_Op_create_x, so it is sought at run time. */
typedef int Create(void (*)(void *, void *, MPI_Count, MPI_Datatype, void *), void (*)(void *), int, void *,
                   MPI_Op *);

static void add_scaled(void *in, void *inout, MPI_Count count, MPI_Datatype type, void *scale) {
    CHECK(type == MPI_INT && count == 1);
    *(int *)inout += *(int *)in * *(int *)scale;
}

static void zero(void *scale) { *(int *)scale = 0; }

static void operations_keep_their_own_state(void) {
    for (int round = 2; round <= 3; round++) {
        int scale = round, in = 10, inout = 1;
        MPI_Op op;
        OK(((Create *)dlsym(dlopen(NULL, RTLD_NOW), "MPIX_Op_create_x"))(add_scaled, zero, 1, &scale, &op));
        OK(MPI_Reduce_local(&in, &inout, 1, MPI_INT, op));
        CHECK(inout == 1 + 10 * round && scale == round);
        OK(MPI_Op_free(&op));
        CHECK(op == MPI_OP_NULL && scale == 0);
    }
}

static void predefined_ones_come_back_as_addresses(void) {
    MPI_Datatype pair, found;
    MPI_Errhandler handler;
    MPI_Comm none;
    int count;
    OK(MPI_Type_contiguous(2, MPI_DOUBLE, &pair));
    OK(MPI_Type_get_contents(pair, 1, 0, 1, &count, NULL, &found));
    CHECK(found == MPI_DOUBLE && MPI_Type_f2c(MPI_Type_c2f(pair)) == pair);
    OK(MPI_Type_free(&pair));
    OK(MPI_Comm_get_errhandler(MPI_COMM_WORLD, &handler));
    OK(MPI_Comm_split(MPI_COMM_WORLD, MPI_UNDEFINED, 0, &none));
    CHECK(pair == MPI_DATATYPE_NULL && handler == MPI_ERRORS_RETURN && none == MPI_COMM_NULL);
}

static void garbage_is_never_followed(void) {
    MPI_Comm bad[] = {NULL, (MPI_Comm)0x1000, (MPI_Comm)-8, (MPI_Comm)MPI_INT, MPI_Comm_f2c(7), MPI_COMM_NULL};
    for (size_t i = 0; i < sizeof bad / sizeof *bad; i++) FAILS(MPI_ERR_COMM, MPI_Barrier(bad[i]));
}

static void strings_fit_the_smaller_buffers(void) {
    char name[300], room[MPI_MAX_OBJECT_NAME + 1] = {[MPI_MAX_OBJECT_NAME] = '!'};
    int length;
    memset(name, 'x', sizeof name - 1);
    name[sizeof name - 1] = 0;
    OK(MPI_Comm_set_name(MPI_COMM_SELF, name));
    OK(MPI_Comm_get_name(MPI_COMM_SELF, room, &length));
    CHECK(length == MPI_MAX_OBJECT_NAME - 1 && room[MPI_MAX_OBJECT_NAME] == '!');
}

static void statuses_and_attributes_work(void) {
    MPI_Request requests[2];
    MPI_Status statuses[2];
    MPI_Comm copy;
    int got[3], count, key, *value, found;
    OK(MPI_Isend(&rank, 1, MPI_INT, (rank + 1) % size, 5, MPI_COMM_WORLD, &requests[0]));
    OK(MPI_Irecv(got, 3, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &requests[1]));
    OK(MPI_Waitall(2, requests, statuses));
    OK(MPI_Get_count(&statuses[1], MPI_INT, &count));
    CHECK(count == 1 && statuses[1].MPI_SOURCE == got[0] && statuses[1].MPI_TAG == 5);
    CHECK(requests[0] == MPI_REQUEST_NULL && requests[1] == MPI_REQUEST_NULL);

    OK(MPI_Comm_create_keyval(MPI_COMM_DUP_FN, MPI_COMM_NULL_DELETE_FN, &key, NULL));
    OK(MPI_Comm_set_attr(MPI_COMM_WORLD, key, &rank));
    OK(MPI_Comm_dup(MPI_COMM_WORLD, &copy));
    OK(MPI_Comm_get_attr(copy, key, &value, &found));
    CHECK(found && value == &rank);
    OK(MPI_Comm_free(&copy));
}

static void hardware_splits_stay_on_the_host(void) {
    for (int kind = OMPI_COMM_TYPE_HWTHREAD; kind <= OMPI_COMM_TYPE_CLUSTER; kind++) {
        MPI_Comm part;
        int members;
        OK(MPI_Comm_split_type(MPI_COMM_WORLD, kind, 0, MPI_INFO_NULL, &part));
        OK(MPI_Comm_size(part, &members));
        CHECK(members == size || kind < OMPI_COMM_TYPE_BOARD);
        OK(MPI_Comm_free(&part));
    }
}

int main(int argc, char **argv) {
    char version[MPI_MAX_LIBRARY_VERSION_STRING];
    int length;
    if (argc == 2) CHECK(dlopen(argv[1], RTLD_NOW));
    start(MPI_THREAD_SINGLE);
    if (argc == 3) {
        /* Its calls bind to this program's library, which gets a handle of MPICH's. */
        CHECK(dlopen(argv[1], RTLD_NOW));
        OK(MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_ARE_FATAL));
        MPI_Barrier((MPI_Comm)0x44000000);
    }
    OK(MPI_Get_library_version(version, &length));
    CHECK(strstr(version, "ripstop") && strstr(version, "libmpi.so.40"));
    predefined_ones_come_back_as_addresses();
    garbage_is_never_followed();
    strings_fit_the_smaller_buffers();
    statuses_and_attributes_work();
    operations_keep_their_own_state();
    hardware_splits_stay_on_the_host();
    return MPI_Finalize();
}
