/* Usage: differential SEED CASES FOLDER
 * Each rank writes a line for each case to its own file in FOLDER: the call, and digests of both
 * of its buffers afterwards. With "blocking" after those arguments, each call is made in its
 * blocking form, which must give the same lines. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "differential.h"

typedef enum { BLOCKING, NONBLOCKING, PERSISTENT } Mode;

static int always_blocking;

typedef struct {
    Random shared, own; /* the first gives the same numbers on all ranks */
    uint64_t seed;
    MPI_Comm comm;
    int rank, size, inter, half;
    int peers;                              /* of the group that calls address */
    int ins, outs;                          /* how many ranks this one hears from and speaks to */
    int from[MAX_BLOCKS], to[MAX_BLOCKS];   /* which ones */
    int neighbourly;                        /* whether they are neighbours, and not all peers */
    Mode mode;
    Shape shape;
    int in_place, most_units;
    const Element *element;
    Side send, receive;
    int defined_items; /* if not negative, the standard defines only so much of `receive` */
    FILE *log;
} Case;

static void complete(Case *c, MPI_Request *request) {
    if (c->mode == NONBLOCKING) MPI_Wait(request, MPI_STATUS_IGNORE);
    if (c->mode != PERSISTENT) return;
    for (int start = 0; start < (c->in_place ? 1 : 2); start++) {
        MPI_Start(request);
        MPI_Wait(request, MPI_STATUS_IGNORE);
    }
    MPI_Request_free(request);
}

/* Makes the call in the case's mode. It is logged first, so that a hang can be placed. */
#define CALL(Name, call, ...)                                                               \
    do {                                                                                    \
        MPI_Request request;                                                                \
        fprintf(c->log, " %s %s%s", #call, c->element->name, c->in_place ? " in place" : ""); \
        fflush(c->log);                                                                     \
        if (c->mode == BLOCKING) MPI_##Name(__VA_ARGS__);                                   \
        if (c->mode == NONBLOCKING) MPI_I##call(__VA_ARGS__, &request);                     \
        if (c->mode == PERSISTENT) MPI_##Name##_init(__VA_ARGS__, MPI_INFO_NULL, &request); \
        complete(c, &request);                                                              \
    } while (0)

/* The ways in which calls take a side, after its address. */
#define ONE(side) c->side.counts[0], c->side.types[0]
#define EACH(side) c->side.counts, c->side.displacements, c->side.types[0]
#define TYPES(side, places) c->side.counts, c->side.places, c->side.types
#define BASE(side, here) ((here) && c->in_place ? MPI_IN_PLACE : c->side.base)

/* How much rank `a` sends to rank `b`. Calls with one amount for each rank pass it as both. */
static int amount(const Case *c, int a, int b) {
    if (c->shape < VARYING) return c->most_units;
    if (a == MPI_PROC_NULL || b == MPI_PROC_NULL) return 1;
    /* An exchange in place needs the same amount both ways. */
    uint64_t pair = c->in_place ? (uint64_t)(a * b + a + b) : (uint64_t)(a * MAX_BLOCKS + b);
    uint64_t drawn = mix(c->seed, pair);
    return drawn % 4 == 0 ? 0 : (int)(drawn / 4 % (uint64_t)(c->most_units + 1));
}

static Side side(Case *c, Shape shape, int blocks, const int units[]) {
    Random layout = {mix(c->own.state, 1)};
    return make_side(c->element, shape, blocks, units, layout, &c->own);
}

static Side own_block(Case *c) { return side(c, UNIFORM, 1, (int[]){amount(c, c->rank, c->rank)}); }

static Side everybodys_blocks(Case *c) {
    int units[MAX_BLOCKS];
    for (int i = 0; i < c->ins; i++) units[i] = amount(c, c->from[i], c->from[i]);
    return side(c, c->shape, c->ins, units);
}

/* The root argument for this rank; `*here` says whether it is the root of an intracommunicator. */
static int any_root(Case *c, int *here) {
    int drawn = below(&c->shared, 720720), rooted_half = below(&c->shared, 2);
    *here = !c->inter && drawn % c->size == c->rank;
    if (!c->inter || c->half != rooted_half) return drawn % c->peers;
    return drawn % c->size == c->rank ? MPI_ROOT : MPI_PROC_NULL;
}

static void bcast(Case *c) {
    int here, root = any_root(c, &here);
    c->in_place = 0;
    c->receive = side(c, UNIFORM, 1, &c->most_units);
    if (c->most_units == 0 && below(&c->shared, 2)) {
        CALL(Barrier, barrier, c->comm);
    } else {
        CALL(Bcast, bcast, c->receive.base, ONE(receive), root, c->comm);
    }
}

static void gather(Case *c) {
    int here, root = any_root(c, &here);
    c->send = own_block(c);
    c->receive = everybodys_blocks(c);
    void *from = BASE(send, here), *into = c->receive.base;
    if (c->shape == UNIFORM)
        CALL(Gather, gather, from, ONE(send), into, ONE(receive), root, c->comm);
    else
        CALL(Gatherv, gatherv, from, ONE(send), into, EACH(receive), root, c->comm);
}

static void scatter(Case *c) {
    int here, root = any_root(c, &here);
    c->send = everybodys_blocks(c);
    c->receive = own_block(c);
    void *from = c->send.base, *into = BASE(receive, here);
    if (c->shape == UNIFORM)
        CALL(Scatter, scatter, from, ONE(send), into, ONE(receive), root, c->comm);
    else
        CALL(Scatterv, scatterv, from, EACH(send), into, ONE(receive), root, c->comm);
}

static void allgather(Case *c) {
    c->send = own_block(c);
    c->receive = everybodys_blocks(c);
    void *from = BASE(send, 1), *into = c->receive.base;
    if (c->neighbourly && c->shape == UNIFORM) {
        CALL(Neighbor_allgather, neighbor_allgather, from, ONE(send), into, ONE(receive), c->comm);
    } else if (c->neighbourly) {
        CALL(Neighbor_allgatherv, neighbor_allgatherv, from, ONE(send), into, EACH(receive),
             c->comm);
    } else if (c->shape == UNIFORM) {
        CALL(Allgather, allgather, from, ONE(send), into, ONE(receive), c->comm);
    } else {
        CALL(Allgatherv, allgatherv, from, ONE(send), into, EACH(receive), c->comm);
    }
}

static void alltoall(Case *c) {
    int sent[MAX_BLOCKS], received[MAX_BLOCKS];
    c->shape = UNIFORM + (Shape)below(&c->shared, 3);
    for (int i = 0; i < c->outs; i++) sent[i] = amount(c, c->rank, c->to[i]);
    for (int i = 0; i < c->ins; i++) received[i] = amount(c, c->from[i], c->rank);
    c->send = side(c, c->shape, c->outs, sent);
    c->receive = side(c, c->shape, c->ins, received);
    void *from = BASE(send, 1), *into = c->receive.base;
    if (c->neighbourly && c->shape == UNIFORM) {
        CALL(Neighbor_alltoall, neighbor_alltoall, from, ONE(send), into, ONE(receive), c->comm);
    } else if (c->neighbourly && c->shape == VARYING) {
        CALL(Neighbor_alltoallv, neighbor_alltoallv, from, EACH(send), into, EACH(receive),
             c->comm);
    } else if (c->neighbourly) {
        CALL(Neighbor_alltoallw, neighbor_alltoallw, from, TYPES(send, addresses), into,
             TYPES(receive, addresses), c->comm);
    } else if (c->shape == UNIFORM) {
        CALL(Alltoall, alltoall, from, ONE(send), into, ONE(receive), c->comm);
    } else if (c->shape == VARYING) {
        CALL(Alltoallv, alltoallv, from, EACH(send), into, EACH(receive), c->comm);
    } else {
        CALL(Alltoallw, alltoallw, from, TYPES(send, displacements), into,
             TYPES(receive, displacements), c->comm);
    }
}

/* Each word is the map x -> high * x + low on 16 bits. Composing them is not commutative. */
static void compose(void *left, void *right, int *count, MPI_Datatype *type) {
    int bytes, at[3] = {0};
    MPI_Pack_size(*count, *type, MPI_COMM_SELF, &bytes);
    unsigned *a = malloc((size_t)bytes + 1), *b = malloc((size_t)bytes + 1);
    MPI_Pack(left, *count, *type, a, bytes, &at[0], MPI_COMM_SELF);
    MPI_Pack(right, *count, *type, b, bytes, &at[1], MPI_COMM_SELF);
    for (int i = 0; i < at[0] / (int)sizeof *a; i++) {
        unsigned factor = (b[i] >> 16 | 1) * (a[i] >> 16 | 1);
        b[i] = factor << 16 | (((b[i] >> 16 | 1) * a[i] + b[i]) & 0xffff);
    }
    MPI_Unpack(b, bytes, &at[2], right, *count, *type, MPI_COMM_SELF);
    free(a);
    free(b);
}

static MPI_Op any_predefined_operation(Case *c) {
#define OPERATION(handle, family) {#handle, handle, family}
    static const struct { const char *name; MPI_Op op; int family; } operations[] = {
        OPERATION(MPI_SUM, ARITHMETIC), OPERATION(MPI_PROD, ARITHMETIC),
        OPERATION(MPI_MIN, ORDERED), OPERATION(MPI_MAX, ORDERED),
        OPERATION(MPI_LAND, LOGICAL), OPERATION(MPI_LOR, LOGICAL),
        OPERATION(MPI_LXOR, LOGICAL), OPERATION(MPI_BAND, BITWISE),
        OPERATION(MPI_BOR, BITWISE), OPERATION(MPI_BXOR, BITWISE),
        OPERATION(MPI_MINLOC, LOCATED), OPERATION(MPI_MAXLOC, LOCATED),
    };
    int i;
    do i = below(&c->shared, LENGTH(operations));
    while (!(operations[i].family & c->element->families));
    fprintf(c->log, " %s", operations[i].name);
    return operations[i].op;
}

static void reduction(Case *c) {
    int here, root = any_root(c, &here), users = below(&c->shared, 3) == 0;
    int kind = below(&c->shared, c->inter ? 4 : 6), scattered = kind == 2 || kind == 3;
    MPI_Op op;
    if (users) {
        c->element = unsigned_element();
        MPI_Op_create(compose, 0, &op);
    } else {
        op = any_predefined_operation(c);
    }
    /* Both groups of an intercommunicator must be able to share the same vector out evenly. */
    int divisor = c->size * (c->inter ? c->peers : 1);
    int units = scattered ? (c->most_units + 3) / 4 * divisor : c->most_units;
    Shape shape = users ? UNIFORM : PLAIN;
    c->send = make_side(c->element, shape, 1, &units, c->shared, &c->own);
    c->receive = make_side(c->element, shape, 1, &units, c->shared, &c->own);
    MPI_Datatype type = c->send.types[0];
    int count = c->send.counts[0], shares[MAX_BLOCKS];
    if (!scattered && count > 0) count -= below(&c->shared, 2);
    for (int i = 0, left = count; i < c->size; left -= shares[i++]) {
        if (kind == 2) shares[i] = count / c->size;
        else shares[i] = i == c->size - 1 ? left : below(&c->shared, left + 1);
    }
    if (scattered && c->in_place) c->defined_items = shares[c->rank];
    if (kind == 5 && c->rank == 0) c->defined_items = 0;

    void *from = BASE(send, kind != 0 || here), *into = c->receive.base;
    switch (kind) {
    case 0: CALL(Reduce, reduce, from, into, count, type, op, root, c->comm); break;
    case 1: CALL(Allreduce, allreduce, from, into, count, type, op, c->comm); break;
    case 2:
        CALL(Reduce_scatter_block, reduce_scatter_block, from, into, shares[0], type, op, c->comm);
        break;
    case 3: CALL(Reduce_scatter, reduce_scatter, from, into, shares, type, op, c->comm); break;
    case 4: CALL(Scan, scan, from, into, count, type, op, c->comm); break;
    default: CALL(Exscan, exscan, from, into, count, type, op, c->comm);
    }
    if (users) MPI_Op_free(&op);
}

static void run_case(uint64_t seed, const Subject subjects[], int world_rank, FILE *log) {
    static void (*const anywhere[])(Case *) = {
        allgather, alltoall, alltoall, bcast, gather, scatter, reduction, reduction, reduction,
    };
    /* From nothing to several pipelined pieces, mostly small. */
    static const int scales[] = {1, 2, 3, 5, 10, 40, 200, 1500, 12000};
    static const char *const modes[] = {"blocking", "nonblocking", "persistent"};

    Case c = {.shared = {seed}, .own = {mix(seed, (uint64_t)world_rank + 1)}, .seed = seed,
              .defined_items = -1, .log = log};
    const Subject *subject = &subjects[below(&c.shared, SUBJECTS)];
    c.comm = subject->comm;
    c.half = subject->half;
    MPI_Comm_set_errhandler(c.comm, MPI_ERRORS_ARE_FATAL);
    MPI_Comm_rank(c.comm, &c.rank);
    MPI_Comm_size(c.comm, &c.size);
    MPI_Comm_test_inter(c.comm, &c.inter);
    (c.inter ? MPI_Comm_remote_size : MPI_Comm_size)(c.comm, &c.peers);
    c.ins = c.outs = c.peers;
    for (int i = 0; i < c.peers; i++) c.from[i] = c.to[i] = i;
    c.neighbourly = neighbours(c.comm, &c.ins, c.from, &c.outs, c.to);
    c.mode = (Mode)below(&c.shared, 3);
    c.shape = UNIFORM + (Shape)below(&c.shared, 2);
    c.in_place = below(&c.shared, 3) == 0 && !c.inter && !c.neighbourly;
    int scale = scales[below(&c.shared, LENGTH(scales))];
    c.most_units = below(&c.shared, scale + 1);
    c.element = any_element(&c.shared);

    fprintf(log, " %s %d/%d %s, %d units:", subject->name, c.rank, c.size, modes[c.mode],
            c.most_units);
    if (always_blocking) c.mode = BLOCKING;
    anywhere[below(&c.shared, c.neighbourly ? 3 : LENGTH(anywhere))](&c);
    uint64_t received =
        c.defined_items < 0 ? digest_side(&c.receive) : digest_items(&c.receive, c.defined_items);
    fprintf(log, " %016" PRIx64 " %016" PRIx64 "\n", digest_side(&c.send), received);
    free_side(&c.send);
    free_side(&c.receive);
}

int main(int argc, char **argv) {
    enum { CASES_FOR_EACH_SET_OF_SUBJECTS = 100 };
    int rank, size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (argc < 4 || size < 2 || size > MAX_BLOCKS) {
        fprintf(stderr, "usage, on 2 to %d ranks: %s SEED CASES FOLDER [blocking]\n",
                MAX_BLOCKS, argv[0]);
        MPI_Abort(MPI_COMM_WORLD, 2);
    }
    always_blocking = argc > 4 && strcmp(argv[4], "blocking") == 0;
    char path[4096];
    snprintf(path, sizeof path, "%s/rank%d", argv[3], rank);
    FILE *log = fopen(path, "w");
    if (!log) {
        perror(path);
        MPI_Abort(MPI_COMM_WORLD, 2);
    }
    Subject subjects[SUBJECTS];
    for (int number = 0; number < atoi(argv[2]); number++) {
        uint64_t seed = mix(strtoull(argv[1], NULL, 10), (uint64_t)number);
        if (number % CASES_FOR_EACH_SET_OF_SUBJECTS == 0) {
            if (number > 0) free_subjects(subjects);
            make_subjects(subjects, (Random){seed});
        }
        fprintf(log, "%d", number);
        run_case(seed, subjects, rank, log);
    }
    fclose(log);
    return MPI_Finalize();
}
