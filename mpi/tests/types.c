/* Datatypes, packing, groups, info objects and topologies: corners, and what is refused. */
#include "check.h"

static void check_bounds(MPI_Datatype type, MPI_Aint lower, MPI_Aint extent) {
    MPI_Aint found_lower, found_extent;
    OK(MPI_Type_get_extent(type, &found_lower, &found_extent));
    CHECK(found_lower == lower && found_extent == extent);
}

static void datatypes(void) {
    MPI_Datatype type, inner, kind, again;
    check_bounds(MPI_DOUBLE_INT, 0, 16);
    OK(MPI_Type_vector(3, 1, -2, MPI_INT, &inner));
    check_bounds(inner, -16, 20);
    FAILS(MPI_ERR_TYPE, MPI_Send(&rank, 1, inner, MPI_PROC_NULL, 0, MPI_COMM_SELF));
    FAILS(MPI_ERR_COUNT, MPI_Type_contiguous(-1, MPI_INT, &type));
    FAILS(MPI_ERR_ARG, MPI_Type_contiguous_c(1LL << 62, MPI_INT, &type));
    FAILS(MPI_ERR_ARG, MPI_Type_create_subarray(1, (int[]){4}, (int[]){3}, (int[]){2}, MPI_ORDER_C,
                                                MPI_INT, &type));

    /* A type outlives the handles of its parts, and only the _c calls decode a large one. */
    int ni, na, nd, combiner, integers[3], bytes;
    MPI_Count count;
    OK(MPI_Type_contiguous_c(1LL << 32, inner, &type));
    OK(MPI_Type_free(&inner));
    OK(MPI_Type_size(type, &bytes));
    CHECK(bytes == MPI_UNDEFINED);
    FAILS(MPI_ERR_TYPE, MPI_Type_get_envelope(type, &ni, &na, &nd, &combiner));
    OK(MPI_Type_get_contents_c(type, 0, 0, 1, 1, NULL, NULL, &count, &inner));
    FAILS(MPI_ERR_ARG, MPI_Type_get_contents(inner, 2, 0, 1, integers, NULL, &again));
    OK(MPI_Type_get_contents(inner, 3, 0, 1, integers, NULL, &again));
    CHECK(count == 1LL << 32 && integers[2] == -2 && again == MPI_INT);
    OK(MPI_Type_free(&inner));
    OK(MPI_Type_free(&type));
    FAILS(MPI_ERR_TYPE, MPI_Type_free(&again));

    double one = 1, sum;
    OK(MPI_Type_create_f90_real(15, MPI_UNDEFINED, &kind));
    OK(MPI_Type_create_f90_real(15, MPI_UNDEFINED, &again));
    OK(MPI_Allreduce(&one, &sum, 1, kind, MPI_SUM, MPI_COMM_WORLD));
    CHECK(kind == again && sum == size);
    FAILS(MPI_ERR_ARG, MPI_Type_create_f90_integer(99, &kind));
#ifndef MPI_ABI_VERSION
    MPI_Datatype marked[] = {MPI_LB, MPI_INT, MPI_UB};
    OK(MPI_Type_struct(3, (int[]){1, 1, 1}, (MPI_Aint[]){-3, 0, 6}, marked, &inner));
    OK(MPI_Type_contiguous(2, inner, &type));
    check_bounds(type, -3, 18);
#endif
}

static void packing(void) {
    short small = 0x0102;
    double real = 2;
    unsigned char packed[10];
    MPI_Aint places[2], position = 0;
    MPI_Datatype fields[] = {MPI_SHORT, MPI_DOUBLE}, both;
    OK(MPI_Get_address(&small, &places[0]));
    OK(MPI_Get_address(&real, &places[1]));
    OK(MPI_Type_create_struct(2, (int[]){1, 1}, places, fields, &both));
    OK(MPI_Type_commit(&both));
    FAILS(MPI_ERR_TRUNCATE,
          MPI_Pack_external("external32", MPI_BOTTOM, 1, both, packed, 9, &position));
    FAILS(MPI_ERR_UNSUPPORTED_DATAREP, MPI_Pack_external_size("native", 1, both, &position));
    OK(MPI_Pack_external("external32", MPI_BOTTOM, 1, both, packed, 10, &position));
    CHECK(position == 10 && memcmp(packed, "\1\2\x40\0\0\0\0\0\0\0", 10) == 0);

    MPI_Status status;
    int count, elements;
    OK(MPI_Status_set_elements(&status, both, 3));
    OK(MPI_Get_count(&status, both, &count));
    OK(MPI_Get_elements(&status, MPI_BYTE, &elements));
    CHECK(count == MPI_UNDEFINED && elements == 12);
    OK(MPI_Type_free(&both));
}

static void groups(void) {
    MPI_Group world, group;
    int found[2];
    OK(MPI_Comm_group(MPI_COMM_WORLD, &world));
    FAILS(MPI_ERR_RANK, MPI_Group_incl(world, 1, (int[]){-7}, &group));
    FAILS(MPI_ERR_ARG, MPI_Group_range_incl(world, 1, (int[][3]){{0, 0, 0}}, &group));
    OK(MPI_Group_range_excl(world, 1, (int[][3]){{size - 1, 0, -1}}, &group));
    CHECK(group == MPI_GROUP_EMPTY);
    OK(MPI_Group_translate_ranks(world, 2, (int[]){0, MPI_PROC_NULL}, group, found));
    CHECK(found[0] == MPI_UNDEFINED && found[1] == MPI_PROC_NULL);
    OK(MPI_Group_free(&group));
    OK(MPI_Group_free(&world));
}

static void infos(void) {
    MPI_Info info;
    char text[16];
    int room = 3, flag;
    OK(MPI_Info_create(&info));
    OK(MPI_Info_set(info, "key", "value"));
    OK(MPI_Info_get_string(info, "key", &room, text, &flag));
    CHECK(flag && room == 6 && strcmp(text, "va") == 0);
    FAILS(MPI_ERR_INFO_KEY, MPI_Info_set(info, "", "value"));
    FAILS(MPI_ERR_INFO_NOKEY, MPI_Info_delete(info, "other"));
    OK(MPI_Info_free(&info));
    OK(MPI_Info_get(MPI_INFO_ENV, "maxprocs", 15, text, &flag));
    CHECK(flag && atoi(text) == size);
}

static void topologies(void) {
    MPI_Comm grid, ring;
    int got[4], down = (rank + size - 1) % size, up = (rank + 1) % size;
    FAILS(MPI_ERR_TOPOLOGY, MPI_Cartdim_get(MPI_COMM_WORLD, got));
    FAILS(MPI_ERR_DIMS, MPI_Dims_create(7, 2, (int[]){2, 0}));
    FAILS(MPI_ERR_ARG, MPI_Cart_create(MPI_COMM_WORLD, 1, (int[]){size + 1}, (int[]){0}, 0, &grid));

    /* What goes up arrives from below, also where both neighbours are one rank. */
    OK(MPI_Cart_create(MPI_COMM_WORLD, 2, (int[]){size, 1}, (int[]){1, 1}, 1, &grid));
    int sent[4] = {4 * rank, 4 * rank + 1, 4 * rank + 2, 4 * rank + 3};
    OK(MPI_Neighbor_alltoall(sent, 1, MPI_INT, got, 1, MPI_INT, grid));
    CHECK(got[0] == 4 * down + 1 && got[1] == 4 * up && got[2] == sent[3] && got[3] == sent[2]);
    OK(MPI_Comm_free(&grid));

    /* Each rank names only an edge that leaves another. */
    int weight = 10 + up, source, destination, weights[2];
    OK(MPI_Dist_graph_create(MPI_COMM_WORLD, 1, &up, (int[]){1}, (int[]){(up + 1) % size}, &weight,
                             MPI_INFO_NULL, 0, &ring));
    OK(MPI_Dist_graph_neighbors(ring, 1, &source, &weights[0], 1, &destination, &weights[1]));
    CHECK(source == down && weights[0] == 10 + down);
    CHECK(destination == up && weights[1] == 10 + rank);
    OK(MPI_Comm_free(&ring));
}

int main(void) {
    start(MPI_THREAD_SINGLE);
    datatypes();
    packing();
    groups();
    infos();
    topologies();
    return MPI_Finalize();
}
