/* Splitting by hardware, and topologies whose ranks are reordered. With the argument "moved", the
   job is 8 ranks on two hosts of 4, and RIPSTOP_REORDER is on; without, no rank may move. */
#define _GNU_SOURCE
#include <sched.h>

#include "check.h"

static const char *const RESOURCE = "mpi_hw_resource_type";
static int moved, host;

static int size_of(MPI_Comm comm) {
    int found;
    OK(MPI_Comm_size(comm, &found));
    return found;
}

static int rank_in(MPI_Comm comm) {
    int found;
    OK(MPI_Comm_rank(comm, &found));
    return found;
}

static void read_hint(MPI_Info info, const char *key, char value[64]) {
    int flag;
    OK(MPI_Info_get_string(info, key, &(int){64}, value, &flag));
    CHECK(flag);
}

/* Each part is smaller than the last, is what its resource's name gives too, and holds this rank. */
static void descend_the_hardware(void) {
    MPI_Comm comm, part, guided;
    MPI_Info info, used, bound;
    cpu_set_t cpus;
    int mine = -1, least, most, same;
    CHECK(sched_getaffinity(0, sizeof cpus, &cpus) == 0);
    for (int skip = rank % CPU_COUNT(&cpus); skip >= 0;) skip -= CPU_ISSET(++mine, &cpus) != 0;
    CPU_ZERO(&cpus);
    CPU_SET(mine, &cpus);
    CHECK(sched_setaffinity(0, sizeof cpus, &cpus) == 0);
    OK(MPI_Get_hw_resource_info(&bound));
    OK(MPI_Info_create(&info));
    OK(MPI_Comm_dup(MPI_COMM_WORLD, &comm));
    for (;; comm = part) {
        char name[64], value[64];
        OK(MPI_Comm_split_type(comm, MPI_COMM_TYPE_HW_UNGUIDED, 0, info, &part));
        if (part == MPI_COMM_NULL) break;
        read_hint(info, RESOURCE, name);
        OK(MPI_Comm_get_info(part, &used));
        read_hint(used, RESOURCE, value);
        CHECK(size_of(part) < size_of(comm) && strcmp(name, value) == 0);
        read_hint(bound, name, value);
        CHECK(strcmp(value, "true") == 0);
        if (!strstr(name, "NUMA") && !strstr(name, "L3")) {
            OK(MPI_Comm_split_type(comm, MPI_COMM_TYPE_HW_GUIDED, 0, used, &guided));
            OK(MPI_Comm_compare(guided, part, &same));
            CHECK(same == MPI_CONGRUENT && MPI_Comm_free(&guided) == MPI_SUCCESS);
        }
        CHECK(MPI_Info_free(&used) == MPI_SUCCESS && MPI_Comm_free(&comm) == MPI_SUCCESS);
    }
    /* Only ranks on one CPU cannot be divided. */
    mine += host * CPU_SETSIZE;
    OK(MPI_Allreduce(&mine, &least, 1, MPI_INT, MPI_MIN, comm));
    OK(MPI_Allreduce(&mine, &most, 1, MPI_INT, MPI_MAX, comm));
    CHECK(least == most);
    OK(MPI_Comm_split_type(MPI_COMM_WORLD, rank == 0 ? MPI_COMM_TYPE_HW_UNGUIDED : MPI_UNDEFINED, 0, info, &part));
    CHECK(part == MPI_COMM_NULL);
    CHECK(MPI_Info_free(&info) == MPI_SUCCESS && MPI_Info_free(&bound) == MPI_SUCCESS);
    OK(MPI_Comm_free(&comm));
}

/* Checks that the neighbours are the `expected` ranks, frees the communicator, and gives how many
   edges in all arrive from another host. */
static int crossings(MPI_Comm comm, int degree, const int *expected) {
    int mine[2] = {rank_in(comm), host}, theirs[4][2], count = 0;
    CHECK(moved || mine[0] == rank);
    OK(MPI_Neighbor_allgather(mine, 2, MPI_INT, theirs, 2, MPI_INT, comm));
    for (int i = 0; i < degree; i++) {
        if (expected[i] == MPI_PROC_NULL) continue;
        CHECK(theirs[i][0] == expected[i]);
        count += theirs[i][1] != host;
    }
    OK(MPI_Allreduce(MPI_IN_PLACE, &count, 1, MPI_INT, MPI_SUM, comm));
    OK(MPI_Comm_free(&comm));
    return count;
}

static int crossings_in_a_grid(int reorder) {
    MPI_Comm comm;
    int rows = 2 - size % 2, sides[2] = {rows, size / rows}, periods[2] = {0, 0}, around[4], mapped;
    OK(MPI_Cart_create(MPI_COMM_WORLD, 2, sides, periods, reorder, &comm));
    OK(MPI_Cart_map(MPI_COMM_WORLD, 2, sides, periods, &mapped));
    CHECK(rank_in(comm) == (reorder ? mapped : rank));
    for (int axis = 0; axis < 2; axis++) OK(MPI_Cart_shift(comm, axis, 1, &around[2 * axis], &around[2 * axis + 1]));
    return crossings(comm, 4, around);
}

/* In each of these graphs a node's neighbours are two steps away, so that evens and odds belong together. */
static int crossings_in_graphs(void) {
    MPI_Comm comm;
    int ends[size], edges[2 * size], source, destination, weights[2], count;
    for (int node = 0; node < size; node++) {
        ends[node] = 2 * node + 2;
        edges[2 * node] = (node + 2 * size - 2) % size;
        edges[2 * node + 1] = (node + 2) % size;
    }
    OK(MPI_Graph_create(MPI_COMM_WORLD, size, ends, edges, 1, &comm));
    count = crossings(comm, 2, &edges[2 * rank_in(comm)]);
    for (int adjacent = 0; adjacent < 2; adjacent++) {
        int *from = &edges[2 * rank], *to = from + 1, in = *from + 1, out = rank + 1;
        OK(adjacent ? MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, 1, from, &in, 1, to, &out, MPI_INFO_NULL, 1, &comm)
                    : MPI_Dist_graph_create(MPI_COMM_WORLD, 1, &rank, &(int){1}, to, &out, MPI_INFO_NULL, 1, &comm));
        int node = rank_in(comm);
        OK(MPI_Dist_graph_neighbors(comm, 1, &source, &weights[0], 1, &destination, &weights[1]));
        CHECK(destination == edges[2 * node + 1] && weights[0] == source + 1 && weights[1] == node + 1);
        count += crossings(comm, 1, &edges[2 * node]);
    }
    return count;
}

int main(int argc, char **argv) {
    MPI_Comm shared;
    start(MPI_THREAD_SINGLE);
    moved = argc == 2 && strcmp(argv[1], "moved") == 0;
    OK(MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &shared));
    OK(MPI_Allreduce(&rank, &host, 1, MPI_INT, MPI_MIN, shared));
    OK(MPI_Comm_free(&shared));
    int unmoved = crossings_in_a_grid(0), grid = crossings_in_a_grid(1), graphs = crossings_in_graphs();
    CHECK(moved ? unmoved == 8 && grid == 4 && graphs == 0 : grid == unmoved);
    descend_the_hardware();
    return MPI_Finalize();
}
