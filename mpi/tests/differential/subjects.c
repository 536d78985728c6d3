/* Random communicators of every kind. */
#include "differential.h"

static MPI_Comm random_grid(MPI_Comm parent, int size, Random *random) {
    int dimensions = 1 + below(random, 3), sides[3] = {0}, periods[3];
    for (int i = 0; i < 3; i++) periods[i] = below(random, 3) > 0;
    MPI_Dims_create(size, dimensions, sides);
    MPI_Comm grid;
    MPI_Cart_create(parent, dimensions, sides, periods, 0, &grid);
    return grid;
}

static MPI_Comm random_graph(int rank, int size, uint64_t seed) {
    int ins = 0, outs = 0, sources[MAX_BLOCKS], destinations[MAX_BLOCKS];
    for (int step = 0; step < size; step++) {
        int peer = (rank + step) % size;
        if (mix(mix(seed, (uint64_t)peer), (uint64_t)rank) % 3) sources[ins++] = peer;
        if (mix(mix(seed, (uint64_t)rank), (uint64_t)peer) % 3) destinations[outs++] = peer;
    }
    MPI_Comm graph;
    MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, ins, sources, MPI_UNWEIGHTED, outs, destinations,
                                   MPI_UNWEIGHTED, MPI_INFO_NULL, 0, &graph);
    return graph;
}

void make_subjects(Subject subjects[SUBJECTS], Random random) {
    int rank, size, shuffled_rank;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    Random own = {mix(random.state, (uint64_t)rank)};
    MPI_Comm copy, alone, shuffled, part, half, inter, merged;
    MPI_Comm_dup(MPI_COMM_WORLD, &copy);
    MPI_Comm_dup(MPI_COMM_SELF, &alone);
    MPI_Comm_split(copy, 0, below(&own, 4), &shuffled);
    MPI_Comm_split(copy, below(&own, 3) == 0, below(&own, 4), &part);

    MPI_Comm_rank(shuffled, &shuffled_rank);
    int cut = 1 + below(&random, size - 1), upper = shuffled_rank >= cut;
    MPI_Comm_split(shuffled, upper, 0, &half);
    MPI_Intercomm_create(half, 0, shuffled, upper ? 0 : cut, 7, &inter);
    MPI_Intercomm_merge(inter, upper ^ below(&random, 2), &merged);

    subjects[0] = (Subject){"dup", copy, 0};
    subjects[1] = (Subject){"self", alone, 0};
    subjects[2] = (Subject){"shuffled", shuffled, 0};
    subjects[3] = (Subject){"split", part, 0};
    subjects[4] = (Subject){"half", half, 0};
    subjects[5] = (Subject){"inter", inter, upper};
    subjects[6] = (Subject){"merged", merged, 0};
    subjects[7] = (Subject){"grid", random_grid(shuffled, size, &random), 0};
    subjects[8] = (Subject){"graph", random_graph(rank, size, random.state), 0};
}

void free_subjects(Subject subjects[SUBJECTS]) {
    for (int i = 0; i < SUBJECTS; i++) MPI_Comm_free(&subjects[i].comm);
}

int neighbours(MPI_Comm comm, int *ins, int sources[], int *outs, int destinations[]) {
    int kind, dimensions, weighted;
    MPI_Topo_test(comm, &kind);
    if (kind == MPI_CART) {
        MPI_Cartdim_get(comm, &dimensions);
        for (int i = 0; i < dimensions; i++) {
            MPI_Cart_shift(comm, i, 1, &sources[2 * i], &sources[2 * i + 1]);
            MPI_Cart_shift(comm, i, 1, &destinations[2 * i], &destinations[2 * i + 1]);
        }
        *ins = *outs = 2 * dimensions;
    } else if (kind == MPI_DIST_GRAPH) {
        MPI_Dist_graph_neighbors_count(comm, ins, outs, &weighted);
        MPI_Dist_graph_neighbors(comm, *ins, sources, MPI_UNWEIGHTED, *outs, destinations,
                                 MPI_UNWEIGHTED);
    }
    return kind != MPI_UNDEFINED;
}
