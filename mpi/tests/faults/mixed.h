/* Calls of many kinds and sizes, chosen by a number, whose results are checked exactly. */
#include <stdint.h>

#include "../check.h"

enum { MOST_ITEMS = 1 << 19 };

static uint32_t input[MOST_ITEMS], output[MOST_ITEMS];

/* A well-stirred function of two numbers, which is all the randomness that these programs have. */
static inline uint64_t draw(uint64_t seed, uint64_t index) {
    uint64_t word = seed * 0x9e3779b97f4a7c15u + index + 1;
    for (int round = 0; round < 3; round++) word = (word ^ word >> 29) * 0xd1342543de82ef95u;
    return word >> 16;
}

/* Below 2^bits, with small numbers as likely as large ones. */
static inline int of_any_scale(uint64_t seed, int bits) {
    return draw(seed, 0) % (2u << draw(seed, 1) % bits);
}

/* What the ranks from `first` to `last` contribute at `index`, added up. */
static inline uint32_t items(uint32_t call, uint32_t first, uint32_t last, uint32_t index) {
    uint32_t ranks = last - first + 1;
    return ranks * call + (2 * index + 1) * (ranks * (first + last + 2) / 2);
}

enum kind {
    ALLREDUCE, IALLREDUCE, REDUCE, SCAN, REDUCE_SCATTER, BCAST, ALLGATHER, ALLTOALL, BARRIER,
    COLLECTIVES, RING = COLLECTIVES, DUPLICATE, KINDS
};

static inline int make(enum kind kind, int count, int root, MPI_Comm comm, int me, int ranks) {
    const MPI_Datatype type = MPI_UINT32_T;
    MPI_Request request;
    MPI_Comm copy;
    int code;
    switch (kind) {
    case ALLREDUCE: return MPI_Allreduce(input, output, count, type, MPI_SUM, comm);
    case IALLREDUCE:
        code = MPI_Iallreduce(input, output, count, type, MPI_SUM, comm, &request);
        return code ? code : MPI_Wait(&request, MPI_STATUS_IGNORE);
    case REDUCE: return MPI_Reduce(input, output, count, type, MPI_SUM, root, comm);
    case SCAN: return MPI_Scan(input, output, count, type, MPI_SUM, comm);
    case REDUCE_SCATTER:
        return MPI_Reduce_scatter_block(input, output, count / ranks, type, MPI_SUM, comm);
    case BCAST: return MPI_Bcast(me == root ? input : output, count, type, root, comm);
    case ALLGATHER:
        return MPI_Allgather(input, count / ranks, type, output, count / ranks, type, comm);
    case ALLTOALL:
        return MPI_Alltoall(input, count / ranks, type, output, count / ranks, type, comm);
    case RING:
        return MPI_Sendrecv(input, count, type, (me + 1) % ranks, 0, output, count, type,
                            (me + ranks - 1) % ranks, 0, comm, MPI_STATUS_IGNORE);
    case DUPLICATE:
        if ((code = MPI_Comm_dup(comm, &copy))) return code;
        code = MPI_Allreduce(input, output, count, type, MPI_SUM, copy);
        OK(MPI_Comm_free(&copy));
        return code;
    default: return MPI_Barrier(comm);
    }
}

/* Makes one of the first `kinds` kinds of call, on fewer than 2^bits items, and gives its error
 * class. A call that succeeds must have the right result. */
static inline int mixed_call(MPI_Comm comm, uint64_t call, int kinds, int bits) {
    int me, ranks;
    OK(MPI_Comm_rank(comm, &me));
    OK(MPI_Comm_size(comm, &ranks));
    enum kind kind = draw(call, 2) % kinds;
    int root = draw(call, 3) % ranks, block = 1 + of_any_scale(call, bits) / ranks;
    int count = block * ranks, before = (me + ranks - 1) % ranks;
    CHECK(count <= MOST_ITEMS);
    for (int i = 0; i < count; i++) input[i] = items(call, me, me, i), output[i] = 0;

    int code = make(kind, count, root, comm, me, ranks);
    if (code) return class_of(code);
    if (kind == BARRIER || (kind == REDUCE && me != root) || (kind == BCAST && me == root)) return 0;
    for (int i = 0; i < (kind == REDUCE_SCATTER ? block : count); i++) {
        int first = 0, last = ranks - 1, index = i;
        switch (kind) {
        case SCAN: last = me; break;
        case REDUCE_SCATTER: index += me * block; break;
        case BCAST: first = last = root; break;
        case ALLGATHER: first = last = i / block, index = i % block; break;
        case ALLTOALL: first = last = i / block, index = me * block + i % block; break;
        case RING: first = last = before; break;
        default: break;
        }
        CHECK(output[i] == items(call, first, last, index));
    }
    return 0;
}
