/* How long objects live, and what hangs on them. It uses nothing that MPICH's header lacks. */
#include "check.h"

static const MPI_Comm world = MPI_COMM_WORLD;

/* Composes maps x -> ax + b, which lie as {a, gap, b}. */
static void compose(void *in, void *inout, int *count, MPI_Datatype *type) {
    int bytes;
    OK(MPI_Type_size(*type, &bytes));
    CHECK(bytes == 2 * sizeof(int));
    for (int i = 0, *f = in, *g = inout; i < *count; i++, f += 3, g += 3) {
        g[2] = f[0] * g[2] + f[2];
        g[0] *= f[0];
    }
}

static void freed_while_in_use(void) {
    MPI_Comm comm;
    MPI_Datatype map;
    MPI_Op op;
    MPI_Request request;
    int mine[3] = {2, -1, rank}, all[3] = {0, -7, 0}, expected = 0;
    OK(MPI_Comm_dup(world, &comm));
    OK(MPI_Type_vector(2, 1, 2, MPI_INT, &map));
    OK(MPI_Op_create(compose, 0, &op));
    FAILS(MPI_ERR_TYPE, MPI_Allreduce(mine, all, 1, map, op, comm));
    OK(MPI_Type_commit(&map));
    FAILS(MPI_ERR_OP, MPI_Allreduce(mine, all, 1, map, MPI_SUM, comm));
    OK(MPI_Allreduce_init(mine, all, 1, map, op, comm, MPI_INFO_NULL, &request));
    OK(MPI_Op_free(&op));
    OK(MPI_Type_free(&map));
    OK(MPI_Comm_free(&comm));
    for (int i = 0; i < size; i++) expected += i << i;
    for (int round = 0; round < 2; round++) {
        OK(MPI_Start(&request));
        OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
        CHECK(all[0] == 1 << size && all[1] == -7 && all[2] == expected);
    }
    OK(MPI_Request_free(&request));
}

static void many_communicators(void) {
    enum { COUNT = 3000 };
    static MPI_Comm comms[COUNT];
    for (int i = 0; i < COUNT; i++) OK(MPI_Comm_dup(i % 30 ? MPI_COMM_SELF : world, &comms[i]));
    for (int i = 0; i < COUNT; i++) {
        int count = 1;
        OK(MPI_Allreduce(MPI_IN_PLACE, &count, 1, MPI_INT, MPI_SUM, comms[i]));
        CHECK(count == (i % 30 ? 1 : size));
        OK(MPI_Comm_free(&comms[i]));
    }
}

static void errors_in_statuses(void) {
    int two[2] = {1, 2}, one, count;
    MPI_Request requests[3];
    MPI_Status statuses[3];
    OK(MPI_Isend(two, 2, MPI_INT, (rank + 1) % size, 5, world, &requests[0]));
    OK(MPI_Irecv(&one, 1, MPI_INT, MPI_ANY_SOURCE, 5, world, &requests[1]));
    OK(MPI_Irecv(&one, 1, MPI_INT, MPI_PROC_NULL, 5, world, &requests[2]));
    FAILS(MPI_ERR_IN_STATUS, MPI_Waitall(3, requests, statuses));
    CHECK(statuses[0].MPI_ERROR == MPI_SUCCESS && statuses[2].MPI_ERROR == MPI_SUCCESS);
    FAILS(MPI_ERR_TRUNCATE, statuses[1].MPI_ERROR);
    CHECK(statuses[1].MPI_SOURCE == (rank + size - 1) % size && statuses[1].MPI_TAG == 5);
    OK(MPI_Get_count(&statuses[2], MPI_INT, &count));
    CHECK(statuses[2].MPI_SOURCE == MPI_PROC_NULL && count == 0 && requests[1] == MPI_REQUEST_NULL);
}

static void buffered_sends(void) {
    enum { BYTES = 1 << 20 };
    static char room[BYTES + MPI_BSEND_OVERHEAD], data[BYTES];
    void *detached;
    int bytes;
    FAILS(MPI_ERR_BUFFER, MPI_Bsend(data, BYTES, MPI_CHAR, rank, 0, world));
    OK(MPI_Buffer_attach(room, sizeof room));
    data[BYTES - 1] = 'x';
    OK(MPI_Bsend(data, BYTES, MPI_CHAR, (rank + 1) % size, 0, world));
    data[BYTES - 1] = 0;
    OK(MPI_Recv(data, BYTES, MPI_CHAR, MPI_ANY_SOURCE, 0, world, MPI_STATUS_IGNORE));
    OK(MPI_Buffer_detach(&detached, &bytes));
    CHECK(data[BYTES - 1] == 'x' && detached == room && bytes == sizeof room);
}

static char deleted[8];

static int note_deletion(MPI_Comm comm, int key, void *value, void *state) {
    (void)comm, (void)key, (void)state;
    strcat(deleted, value);
    return MPI_Barrier(world);
}

static void attributes(void) {
    int copied, dropped, flag, *limit;
    char *value;
    MPI_Comm copy;
    OK(MPI_Comm_create_keyval(MPI_COMM_DUP_FN, note_deletion, &copied, NULL));
    OK(MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, note_deletion, &dropped, NULL));
    OK(MPI_Comm_set_attr(MPI_COMM_SELF, copied, "a"));
    OK(MPI_Comm_set_attr(MPI_COMM_SELF, dropped, "b"));
    OK(MPI_Comm_dup(MPI_COMM_SELF, &copy));
    OK(MPI_Comm_get_attr(copy, copied, &value, &flag));
    CHECK(flag && strcmp(value, "a") == 0);
    OK(MPI_Comm_get_attr(copy, dropped, &value, &flag));
    CHECK(!flag);
    FAILS(MPI_ERR_KEYVAL, MPI_Type_set_attr(MPI_INT, copied, NULL));
    FAILS(MPI_ERR_KEYVAL, MPI_Comm_set_attr(copy, MPI_TAG_UB, NULL));
    OK(MPI_Comm_get_attr(world, MPI_TAG_UB, &limit, &flag));
    CHECK(flag && *limit >= 32767);
    OK(MPI_Comm_free_keyval(&copied));
    OK(MPI_Comm_free_keyval(&dropped));
    OK(MPI_Comm_free(&copy));
    CHECK(strcmp(deleted, "a") == 0);
}

static int free_the_key(MPI_Comm comm, int key, void *value, void *state) {
    (void)comm, (void)value, (void)state;
    return MPI_Comm_free_keyval(&key);
}

static void a_key_freed_by_each_of_its_attributes(void) {
    int key;
    MPI_Comm first, second;
    OK(MPI_Comm_create_keyval(MPI_COMM_DUP_FN, free_the_key, &key, NULL));
    OK(MPI_Comm_dup(MPI_COMM_SELF, &first));
    OK(MPI_Comm_set_attr(first, key, NULL));
    OK(MPI_Comm_dup(first, &second));
    OK(MPI_Comm_free(&first));
    OK(MPI_Comm_free(&second));
    FAILS(MPI_ERR_KEYVAL, MPI_Comm_free_keyval(&key));
}

int main(void) {
    start(MPI_THREAD_FUNNELED);
    freed_while_in_use();
    many_communicators();
    errors_in_statuses();
    buffered_sends();
    a_key_freed_by_each_of_its_attributes();
    attributes();
    OK(MPI_Finalize());
    CHECK(strcmp(deleted, "aba") == 0);
    return 0;
}
