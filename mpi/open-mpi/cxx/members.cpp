// The members that programs do not get inline, and those that need a class which comes later.
#include "communicators.h"

namespace MPI {

void Datatype::Free() { MPI_Type_free(&handle); }
void Win::Free() { MPI_Win_free(&handle); }
void File::Close() { MPI_File_close(&handle); }
void Grequest::Complete() { MPI_Grequest_complete(handle); }

void Datatype::Pack(In in, int count, void *out, int size, int &position, const Comm &comm) const {
    MPI_Pack(in, count, handle, out, size, &position, comm);
}

void Datatype::Unpack(In in, int size, void *out, int count, int &position, const Comm &comm) const {
    MPI_Unpack(in, size, &position, out, count, handle, comm);
}

int Datatype::Pack_size(int count, const Comm &comm) const {
    return result<int>(MPI_Pack_size, count, handle, comm);
}

Comm::Comm() : Comm_Null(MPI_COMM_NULL) {}
Comm::Comm(const Comm_Null &other) : Comm_Null(other) {}

Intercomm Intracomm::Create_intercomm(int leader, const Comm &bridge, int remote_leader, int tag) const {
    return derive(MPI_Intercomm_create, leader, bridge.handle, remote_leader, tag);
}

Cartcomm Intracomm::Create_cart(int ndims, Ints dims, const bool *periods, bool reorder) const {
    return derive(MPI_Cart_create, ndims, dims, in_c<int>(periods, ndims).data(), reorder);
}

Graphcomm Intracomm::Create_graph(int nodes, Ints index, Ints edges, bool reorder) const {
    return derive(MPI_Graph_create, nodes, index, edges, reorder);
}

Intercomm Intracomm::Accept(Text port, const Info &info, int root) const {
    return result<MPI_Comm>(MPI_Comm_accept, port, info, root, handle);
}

Intercomm Intracomm::Connect(Text port, const Info &info, int root) const {
    return result<MPI_Comm>(MPI_Comm_connect, port, info, root, handle);
}

Intercomm Intracomm::Spawn(Text command, Text *argv, int ranks, const Info &info, int root) const {
    return Spawn(command, argv, ranks, info, root, MPI_ERRCODES_IGNORE);
}

Intercomm Intracomm::Spawn(Text command, Text *argv, int ranks, const Info &info, int root,
                           int *codes) const {
    MPI_Comm children = MPI_COMM_NULL;
    MPI_Comm_spawn(command, const_cast<char **>(argv), ranks, info, root, handle, &children, codes);
    return children;
}

Intercomm Intracomm::Spawn_multiple(int count, Text *commands, Text **argvs, Ints ranks, const Info *infos,
                                    int root) {
    return Spawn_multiple(count, commands, argvs, ranks, infos, root, MPI_ERRCODES_IGNORE);
}

Intercomm Intracomm::Spawn_multiple(int count, Text *commands, Text **argvs, Ints ranks, const Info *infos,
                                    int root, int *codes) {
    MPI_Comm children = MPI_COMM_NULL;
    auto hints = in_c<MPI_Info>(infos, Get_rank() == root ? count : 0);
    MPI_Comm_spawn_multiple(count, const_cast<char **>(commands), const_cast<char ***>(argvs), ranks,
                            hints.data(), root, handle, &children, codes);
    return children;
}

// ripstop does not offer this in any language, so the functions need no adapters.
using Conversion = void(void *, Datatype &, int, void *, Offset, void *);
#define REGISTER_DATAREP(Read, Write)                                                                \
    void Register_datarep(Text name, Read *, Write *, void (*)(Type, Aint &, void *), void *state) { \
        MPI_Register_datarep(name, nullptr, nullptr, nullptr, state);                                \
    }
REGISTER_DATAREP(Conversion, Conversion)
REGISTER_DATAREP(Conversion, MPI_Datarep_conversion_function)
REGISTER_DATAREP(MPI_Datarep_conversion_function, Conversion)
REGISTER_DATAREP(MPI_Datarep_conversion_function, MPI_Datarep_conversion_function)

}  // namespace MPI
