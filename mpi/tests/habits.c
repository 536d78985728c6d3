/* What programs have come to expect of MPICH, beyond the standard. */
#include <limits.h>

#include "check.h"

static MPI_Comm blamed;

static void note(MPI_Comm *comm, int *code, ...) {
    (void)code;
    blamed = *comm;
}

static void errors_without_a_communicator(void) {
    MPI_Errhandler handler;
    int bytes;
    OK(MPI_Comm_create_errhandler(note, &handler));
    OK(MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler));
    FAILS(MPI_ERR_TYPE, MPI_Type_size(MPI_DATATYPE_NULL, &bytes));
    CHECK(blamed == MPI_COMM_WORLD);
    OK(MPI_Comm_set_errhandler(MPI_COMM_SELF, handler));
    FAILS(MPI_ERR_TYPE, MPI_Type_size(MPI_DATATYPE_NULL, &bytes));
    CHECK(blamed == MPI_COMM_SELF);
    OK(MPI_Comm_call_errhandler(MPI_COMM_WORLD, MPI_ERR_TAG));
    CHECK(blamed == MPI_COMM_WORLD);
    OK(MPI_Errhandler_free(&handler));
}

static void nothing_needs_no_datatype(void) {
    MPI_Comm world = MPI_COMM_WORLD;
    MPI_Datatype none = MPI_DATATYPE_NULL;
    int *zeros = calloc(size, sizeof *zeros), x = 0;
    OK(MPI_Sendrecv(NULL, 0, none, rank, 0, NULL, 0, none, rank, 0, world, MPI_STATUS_IGNORE));
    OK(MPI_Bcast(NULL, 0, rank ? none : MPI_INT, 0, world));
    OK(MPI_Allgather(NULL, 0, none, NULL, 0, none, world));
    OK(MPI_Alltoallv(NULL, zeros, zeros, none, NULL, zeros, zeros, none, world));
    OK(MPI_Allreduce(NULL, NULL, 0, none, MPI_SUM, world));
    OK(MPI_Reduce_local(NULL, NULL, 0, none, MPI_MAXLOC));
    OK(MPI_Op_reduce(NULL, NULL, 0, MPI_INT, MPI_SUM));
    FAILS(MPI_ERR_OP, MPI_Allreduce(NULL, NULL, 0, none, MPI_OP_NULL, world));
    FAILS(MPI_ERR_TYPE, MPI_Send(&x, 1, none, rank, 0, world));
    zeros[0] = 1;
    FAILS(MPI_ERR_TYPE, MPI_Allgatherv(MPI_IN_PLACE, 0, none, &x, zeros, zeros, none, world));
    free(zeros);
}

/* The call fails, and leaves `null` in the variable `made`. */
#define LEAVES(Type, null, call) \
    do { \
        Type made; \
        memset(&made, 0x5a, sizeof made); \
        CHECK((call) != MPI_SUCCESS && made == (null)); \
    } while (0)

static void failed_constructors(void) {
    LEAVES(MPI_Comm, MPI_COMM_NULL, MPI_Comm_split(MPI_COMM_WORLD, -7, 0, &made));
    LEAVES(MPI_Datatype, MPI_DATATYPE_NULL, MPI_Type_contiguous(-1, MPI_INT, &made));
    LEAVES(MPI_Datatype, MPI_DATATYPE_NULL, MPI_Type_indexed(1, NULL, NULL, MPI_INT, &made));
    LEAVES(MPI_Errhandler, MPI_ERRHANDLER_NULL, MPI_Comm_create_errhandler(NULL, &made));
    LEAVES(MPI_Group, MPI_GROUP_NULL, MPI_Comm_remote_group(MPI_COMM_WORLD, &made));
    LEAVES(MPI_Info, MPI_INFO_NULL, MPI_Info_dup(MPI_INFO_NULL, &made));
    LEAVES(MPI_Op, MPI_OP_NULL, MPI_Op_create(NULL, 1, &made));
    LEAVES(MPI_Request, MPI_REQUEST_NULL, MPI_Isend(NULL, 0, MPI_INT, size, 0, MPI_COMM_WORLD, &made));
    LEAVES(MPI_Comm, MPI_COMM_NULL, MPI_Comm_join(-1, &made));
    FAILS(MPI_ERR_ARG, MPI_Comm_dup(MPI_COMM_SELF, NULL));
}

static void keys_keep_their_order(void) {
    enum { KEYS = 40 };
    MPI_Info info;
    char key[MPI_MAX_INFO_KEY + 1];
    OK(MPI_Info_create(&info));
    for (int i = 0; i < 2 * KEYS; i++) sprintf(key, "%d", i), MPI_Info_set(info, key, "first");
    for (int i = 0; i < 2 * KEYS; i++) {
        sprintf(key, "%d", i);
        OK(i % 2 ? MPI_Info_delete(info, key) : MPI_Info_set(info, key, "second"));
    }
    for (int i = 0; i < 2 * KEYS; i++) {
        int n = i * 17 % KEYS;
        OK(MPI_Info_get_nthkey(info, n, key));
        CHECK(atoi(key) == 2 * n);
    }
    FAILS(MPI_ERR_ARG, MPI_Info_get_nthkey(info, KEYS, key));
    OK(MPI_Info_free(&info));
}

/* mpi4py makes its exception's text of this string. */
static void long_texts_end_with_a_word(void) {
    MPI_Session session;
    MPI_Group group;
    char name[1001] = "", text[MPI_MAX_ERROR_STRING];
    int length;
    for (int i = 0; i < 100; i++) strcat(name, "wholeword ");
    OK(MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_RETURN, &session));
    OK(MPI_Error_string(MPI_Group_from_session_pset(session, name, &group), text, &length));
    CHECK(length > 400 && strcmp(text + length - 16, " wholeword [...]") == 0);
    OK(MPI_Session_finalize(&session));
}

static void characters_are_bytes(void) {
    long mine = 100 + rank, all[size];
    signed char one = 1;
    OK(MPI_Allgather(&mine, sizeof mine, MPI_CHAR, all, 1, MPI_LONG, MPI_COMM_WORLD));
    OK(MPI_Allreduce(MPI_IN_PLACE, &one, 1, rank ? MPI_CHAR : CHAR_MIN ? MPI_INT8_T : MPI_UINT8_T, MPI_SUM, MPI_COMM_WORLD));
    CHECK(all[size - 1] == 99 + size && one == size);
}

int main(void) {
    OK(MPI_Init(NULL, NULL));
    OK(MPI_Comm_rank(MPI_COMM_WORLD, &rank));
    OK(MPI_Comm_size(MPI_COMM_WORLD, &size));
    errors_without_a_communicator();
    nothing_needs_no_datatype();
    characters_are_bytes();
    failed_constructors();
    keys_keep_their_order();
    long_texts_end_with_a_word();
    return MPI_Finalize();
}
