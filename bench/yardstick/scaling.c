/* Times making, using and freeing many MPI objects of each kind, and then ten times as many.
 * Usage: mpiexec -n 2 scaling [COUNT [KIND]]
 * It fails if ten times as many take more than 15 times as long. */
#include <math.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { FACTOR = 10, MOST_RATIO = 15, TRIALS = 5 };

#define EACH for (int i = 0; i < n; i++)

static int rank, size;

/* Room for the largest count, which every kind uses in its own way. */
static int *in, *out, *keys;
static MPI_Request *requests;
static void *handles;

static int next(void) { return (rank + 1) % size; }
static int previous(void) { return (rank + size - 1) % size; }
static void wait_all(int n) { MPI_Waitall(n, requests, MPI_STATUSES_IGNORE); }

static void start_and_free(int n) {
    MPI_Startall(n, requests);
    wait_all(n);
    EACH MPI_Request_free(&requests[i]);
}

static void receives(int n) {
    EACH MPI_Irecv(&out[i], 1, MPI_INT, previous(), i, MPI_COMM_WORLD, &requests[i]);
    MPI_Barrier(MPI_COMM_WORLD);
    EACH MPI_Send(&in[i], 1, MPI_INT, next(), n - 1 - i, MPI_COMM_WORLD);
    wait_all(n);
}

static void sends(int n) {
    EACH MPI_Issend(&in[i], 1, MPI_INT, next(), i, MPI_COMM_WORLD, &requests[i]);
    EACH MPI_Recv(&out[i], 1, MPI_INT, previous(), n - 1 - i, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    wait_all(n);
}

static void buffered_sends(int n) {
    void *buffer;
    int bytes;
    MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0);
    EACH MPI_Bsend(&in[i], 1, MPI_INT, next(), i, MPI_COMM_WORLD);
    EACH MPI_Recv(&out[i], 1, MPI_INT, previous(), i, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Buffer_detach(&buffer, &bytes);
}

static void probed_messages(int n) {
    MPI_Message *messages = handles;
    EACH MPI_Isend(&in[i], 1, MPI_INT, next(), i, MPI_COMM_WORLD, &requests[i]);
    EACH MPI_Mprobe(previous(), i, MPI_COMM_WORLD, &messages[i], MPI_STATUS_IGNORE);
    EACH MPI_Mrecv(&out[i], 1, MPI_INT, &messages[i], MPI_STATUS_IGNORE);
    wait_all(n);
}

static void persistent_messages(int n) {
    EACH {
        if (i % 2) MPI_Send_init(&in[i], 1, MPI_INT, next(), i / 2, MPI_COMM_WORLD, &requests[i]);
        else MPI_Recv_init(&out[i], 1, MPI_INT, previous(), i / 2, MPI_COMM_WORLD, &requests[i]);
    }
    start_and_free(n);
}

static void collectives(int n) {
    EACH MPI_Iallreduce(&in[i], &out[i], 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD, &requests[i]);
    wait_all(n);
}

static void persistent_collectives(int n) {
    EACH MPI_Allreduce_init(&in[i], &out[i], 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD, MPI_INFO_NULL, &requests[i]);
    start_and_free(n);
}

static void generalized_requests(int n) {
    EACH MPI_Grequest_start(NULL, NULL, NULL, NULL, &requests[i]);
    EACH MPI_Grequest_complete(requests[i]);
    wait_all(n);
}

static void communicators(int n) {
    MPI_Comm *comms = handles;
    EACH MPI_Comm_dup(MPI_COMM_WORLD, &comms[i]);
    EACH MPI_Barrier(comms[i]);
    EACH MPI_Comm_free(&comms[i]);
}

static void groups(int n) {
    MPI_Group *made = handles;
    EACH MPI_Comm_group(MPI_COMM_WORLD, &made[i]);
    EACH MPI_Group_free(&made[i]);
}

static void datatypes(int n) {
    MPI_Datatype *types = handles;
    EACH MPI_Type_vector(2, 1, i + 2, MPI_INT, &types[i]), MPI_Type_commit(&types[i]);
    EACH MPI_Type_free(&types[i]);
}

static void keep_second(void *first, void *second, int *count, MPI_Datatype *type) {
    (void)first, (void)second, (void)count, (void)type;
}

static void operations(int n) {
    MPI_Op *ops = handles;
    EACH MPI_Op_create(keep_second, 0, &ops[i]), MPI_Reduce_local(in, out, 1, MPI_INT, ops[i]);
    EACH MPI_Op_free(&ops[i]);
}

static void attributes(int n) {
    MPI_Comm copy;
    void *value;
    EACH MPI_Comm_create_keyval(MPI_COMM_DUP_FN, MPI_COMM_NULL_DELETE_FN, &keys[i], NULL);
    EACH MPI_Comm_set_attr(MPI_COMM_SELF, keys[i], &in[i]);
    EACH MPI_Comm_get_attr(MPI_COMM_SELF, keys[i], &value, &out[i]);
    MPI_Comm_dup(MPI_COMM_SELF, &copy);
    MPI_Comm_free(&copy);
    EACH MPI_Comm_delete_attr(MPI_COMM_SELF, keys[i]), MPI_Comm_free_keyval(&keys[i]);
}

static void info_objects(int n) {
    MPI_Info *infos = handles;
    EACH MPI_Info_create(&infos[i]);
    EACH MPI_Info_free(&infos[i]);
}

static void info_keys(int n) {
    MPI_Info info;
    char key[MPI_MAX_INFO_KEY + 1];
    MPI_Info_create(&info);
    EACH sprintf(key, "%d", i), MPI_Info_set(info, key, "value");
    EACH MPI_Info_get_nthkey(info, i, key);
    EACH sprintf(key, "%d", i), MPI_Info_delete(info, key);
    MPI_Info_free(&info);
}

static void error_codes(int n) {
    EACH MPI_Add_error_code(MPI_ERR_OTHER, &keys[i]);
    EACH MPI_Remove_error_code(keys[i]);
}

#define KIND(name) {#name, name}
static const struct {
    const char *name;
    void (*run)(int n);
} kinds[] = {
    KIND(receives), KIND(sends), KIND(buffered_sends), KIND(probed_messages), KIND(persistent_messages),
    KIND(collectives), KIND(persistent_collectives), KIND(generalized_requests), KIND(communicators),
    KIND(groups), KIND(datatypes), KIND(operations), KIND(attributes), KIND(info_objects),
    KIND(info_keys), KIND(error_codes),
};

/* The best of a few trials, on the slowest rank. */
static double seconds(void (*run)(int), int n) {
    double best = INFINITY;
    for (int trial = 0; trial < TRIALS; trial++) {
        MPI_Barrier(MPI_COMM_WORLD);
        double time = MPI_Wtime();
        run(n);
        time = MPI_Wtime() - time;
        MPI_Allreduce(MPI_IN_PLACE, &time, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
        if (time < best) best = time;
    }
    return best;
}

int main(int argc, char **argv) {
    int few = argc > 1 ? atoi(argv[1]) : 2000, many = FACTOR * few, timed = 0, too_slow = 0;
    if (few <= 0 || few % 2) return fputs("scaling: COUNT must be even and positive\n", stderr), 2;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    in = calloc(many, sizeof *in), out = calloc(many, sizeof *out), keys = calloc(many, sizeof *keys);
    requests = calloc(many, sizeof *requests), handles = calloc(many, sizeof(void *));

    if (rank == 0) printf("%-24s %9d %9d  ratio (times in ms)\n", "objects", few, many);
    for (size_t i = 0; i < sizeof kinds / sizeof *kinds; i++) {
        if (argc > 2 && strcmp(argv[2], kinds[i].name) != 0) continue;
        double shorter = seconds(kinds[i].run, few), longer = seconds(kinds[i].run, many);
        int is_too_slow = longer > MOST_RATIO * shorter;
        timed++, too_slow += is_too_slow;
        if (rank == 0) {
            printf("%-24s %9.2f %9.2f %6.1f%s\n", kinds[i].name, 1e3 * shorter, 1e3 * longer,
                   longer / shorter, is_too_slow ? "  grows too fast" : "");
        }
    }
    if (!timed && rank == 0) fprintf(stderr, "scaling: there is no kind %s\n", argv[2]);
    MPI_Finalize();
    return !timed || too_slow;
}
