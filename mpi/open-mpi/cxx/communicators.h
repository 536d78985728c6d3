// The classes of communicators. As in objects.h, the order of virtual functions must not change.
#pragma once

#include "objects.h"

namespace MPI {

class Cartcomm;
class Graphcomm;
class Intercomm;

class Comm_Null {
    WRAPS(Comm_Null, MPI_Comm)
};

#define SEND(Name)                                                            \
    virtual void Name(In data, int count, Type type, int to, int tag) const { \
        MPI_##Name(data, count, type, to, tag, handle);                       \
    }
#define START(Started, Name, Buffer)                                                   \
    virtual Started Name(Buffer data, int count, Type type, int peer, int tag) const { \
        return result<MPI_Request>(MPI_##Name, data, count, type, peer, tag, handle);  \
    }

class Comm : public Comm_Null {
  public:
    using Copy = int(const Comm &, int, void *, void *, void *, bool &);
    using Delete = int(Comm &, int, void *, void *);
    Comm();
    Comm(const Comm_Null &other);
    Comm(MPI_Comm handle) : Comm_Null(handle) {}
    static int do_create_keyval(MPI_Comm_copy_attr_function *, MPI_Comm_delete_attr_function *, Copy *,
                                Delete *, void *, int &);
    static Errhandler Create_errhandler(void (*function)(Comm &, int *, ...));

    SEND(Send)
    virtual void Recv(void *data, int count, Type type, int from, int tag, Status &status) const {
        MPI_Recv(data, count, type, from, tag, handle, &status.handle);
    }
    virtual void Recv(void *data, int count, Type type, int from, int tag) const {
        MPI_Recv(data, count, type, from, tag, handle, MPI_STATUS_IGNORE);
    }
    SEND(Bsend)
    SEND(Ssend)
    SEND(Rsend)
    START(Request, Isend, In)
    START(Request, Ibsend, In)
    START(Request, Issend, In)
    START(Request, Irsend, In)
    START(Request, Irecv, void *)
    virtual bool Iprobe(int from, int tag, Status &status) const {
        return flag(&status.handle, MPI_Iprobe, from, tag, handle);
    }
    virtual bool Iprobe(int from, int tag) const {
        return flag(MPI_STATUS_IGNORE, MPI_Iprobe, from, tag, handle);
    }
    virtual void Probe(int from, int tag, Status &status) const {
        MPI_Probe(from, tag, handle, &status.handle);
    }
    virtual void Probe(int from, int tag) const { MPI_Probe(from, tag, handle, MPI_STATUS_IGNORE); }
    START(Prequest, Send_init, In)
    START(Prequest, Bsend_init, In)
    START(Prequest, Ssend_init, In)
    START(Prequest, Rsend_init, In)
    START(Prequest, Recv_init, void *)
    virtual void Sendrecv(In in, int in_count, Type in_type, int to, int in_tag, void *out, int count,
                          Type type, int from, int tag, Status &status) const {
        MPI_Sendrecv(in, in_count, in_type, to, in_tag, out, count, type, from, tag, handle, &status.handle);
    }
    virtual void Sendrecv(In in, int in_count, Type in_type, int to, int in_tag, void *out, int count,
                          Type type, int from, int tag) const {
        MPI_Sendrecv(in, in_count, in_type, to, in_tag, out, count, type, from, tag, handle,
                     MPI_STATUS_IGNORE);
    }
    virtual void Sendrecv_replace(void *data, int count, Type type, int to, int in_tag, int from, int tag,
                                  Status &status) const {
        MPI_Sendrecv_replace(data, count, type, to, in_tag, from, tag, handle, &status.handle);
    }
    virtual void Sendrecv_replace(void *data, int count, Type type, int to, int in_tag, int from,
                                  int tag) const {
        MPI_Sendrecv_replace(data, count, type, to, in_tag, from, tag, handle, MPI_STATUS_IGNORE);
    }

    virtual Group Get_group() const { return result<MPI_Group>(MPI_Comm_group, handle); }
    virtual int Get_size() const { return result<int>(MPI_Comm_size, handle); }
    virtual int Get_rank() const { return result<int>(MPI_Comm_rank, handle); }
    virtual Comm &Clone() const = 0;
    virtual void Free() { MPI_Comm_free(&handle); }
    virtual bool Is_inter() const { return result<int>(MPI_Comm_test_inter, handle); }

    virtual void Barrier() const { MPI_Barrier(handle); }
    virtual void Bcast(void *data, int count, Type type, int root) const {
        MPI_Bcast(data, count, type, root, handle);
    }
    virtual void Gather(In in, int in_count, Type in_type, void *out, int count, Type type, int root) const {
        MPI_Gather(in, in_count, in_type, out, count, type, root, handle);
    }
    virtual void Gatherv(In in, int in_count, Type in_type, void *out, Ints counts, Ints places, Type type,
                         int root) const {
        MPI_Gatherv(in, in_count, in_type, out, counts, places, type, root, handle);
    }
    virtual void Scatter(In in, int in_count, Type in_type, void *out, int count, Type type, int root) const {
        MPI_Scatter(in, in_count, in_type, out, count, type, root, handle);
    }
    virtual void Scatterv(In in, Ints in_counts, Ints in_places, Type in_type, void *out, int count,
                          Type type, int root) const {
        MPI_Scatterv(in, in_counts, in_places, in_type, out, count, type, root, handle);
    }
    virtual void Allgather(In in, int in_count, Type in_type, void *out, int count, Type type) const {
        MPI_Allgather(in, in_count, in_type, out, count, type, handle);
    }
    virtual void Allgatherv(In in, int in_count, Type in_type, void *out, Ints counts, Ints places,
                            Type type) const {
        MPI_Allgatherv(in, in_count, in_type, out, counts, places, type, handle);
    }
    virtual void Alltoall(In in, int in_count, Type in_type, void *out, int count, Type type) const {
        MPI_Alltoall(in, in_count, in_type, out, count, type, handle);
    }
    virtual void Alltoallv(In in, Ints in_counts, Ints in_places, Type in_type, void *out, Ints counts,
                           Ints places, Type type) const {
        MPI_Alltoallv(in, in_counts, in_places, in_type, out, counts, places, type, handle);
    }
    virtual void Alltoallw(In in, Ints in_counts, Ints in_places, const Datatype *in_types, void *out,
                           Ints counts, Ints places, const Datatype *types) const {
        int peers = result<int>(Is_inter() ? MPI_Comm_remote_size : MPI_Comm_size, handle);
        auto sent = in_c<MPI_Datatype>(in_types, in == MPI_IN_PLACE ? 0 : peers);
        MPI_Alltoallw(in, in_counts, in_places, sent.data(), out, counts, places,
                      in_c<MPI_Datatype>(types, peers).data(), handle);
    }
    virtual void Reduce(In in, void *out, int count, Type type, const Op &op, int root) const {
        MPI_Reduce(in, out, count, type, op, root, handle);
    }
    virtual void Allreduce(In in, void *out, int count, Type type, const Op &op) const {
        MPI_Allreduce(in, out, count, type, op, handle);
    }
    virtual void Reduce_scatter(In in, void *out, int *counts, Type type, const Op &op) const {
        MPI_Reduce_scatter(in, out, counts, type, op, handle);
    }

    virtual void Disconnect() { MPI_Comm_disconnect(&handle); }
    virtual void Get_name(char *name, int &length) const { MPI_Comm_get_name(handle, name, &length); }
    virtual void Set_name(Text name) { MPI_Comm_set_name(handle, name); }
    virtual int Get_topology() const { return result<int>(MPI_Topo_test, handle); }
    virtual void Abort(int code) { MPI_Abort(handle, code); }
    virtual void Set_errhandler(const Errhandler &handler) { MPI_Comm_set_errhandler(handle, handler); }
    virtual Errhandler Get_errhandler() const {
        return result<MPI_Errhandler>(MPI_Comm_get_errhandler, handle);
    }
    virtual void Set_attr(int key, In value) const {
        MPI_Comm_set_attr(handle, key, const_cast<void *>(value));
    }
    virtual bool Get_attr(int key, void *value) const {
        return result<int>(MPI_Comm_get_attr, handle, key, value);
    }
    virtual void Delete_attr(int key) { MPI_Comm_delete_attr(handle, key); }

  protected:
    // The communicator that `function` makes of this one.
    template <class Function, class... Arguments>
    MPI_Comm derive(Function function, Arguments... arguments) const {
        return result<MPI_Comm>(function, handle, arguments...);
    }
};

#define DERIVES(Class, Base)                 \
  public:                                    \
    Class(MPI_Comm handle) : Base(handle) {} \
    Class &Clone() const override { return *new Class(derive(MPI_Comm_dup)); }

class Intracomm : public Comm {
    DERIVES(Intracomm, Comm)
    virtual void Scan(In in, void *out, int count, Type type, const Op &op) const {
        MPI_Scan(in, out, count, type, op, handle);
    }
    virtual void Exscan(In in, void *out, int count, Type type, const Op &op) const {
        MPI_Exscan(in, out, count, type, op, handle);
    }
    virtual Intracomm Create(const Group &group) const { return derive(MPI_Comm_create, group); }
    virtual Intracomm Split(int colour, int key) const { return derive(MPI_Comm_split, colour, key); }
    virtual Intercomm Create_intercomm(int leader, const Comm &bridge, int remote_leader, int tag) const;
    virtual Cartcomm Create_cart(int ndims, Ints dims, const bool *periods, bool reorder) const;
    virtual Graphcomm Create_graph(int nodes, Ints index, Ints edges, bool reorder) const;
    virtual Intercomm Accept(Text port, const Info &info, int root) const;
    virtual Intercomm Connect(Text port, const Info &info, int root) const;
    virtual Intercomm Spawn(Text command, Text *argv, int ranks, const Info &info, int root) const;
    virtual Intercomm Spawn(Text command, Text *argv, int ranks, const Info &info, int root,
                            int *codes) const;
    virtual Intercomm Spawn_multiple(int count, Text *commands, Text **argvs, Ints ranks, const Info *infos,
                                     int root);
    virtual Intercomm Spawn_multiple(int count, Text *commands, Text **argvs, Ints ranks, const Info *infos,
                                     int root, int *codes);
};

class Cartcomm : public Intracomm {
    DERIVES(Cartcomm, Intracomm)
    virtual int Get_dim() const { return result<int>(MPI_Cartdim_get, handle); }
    virtual void Get_topo(int most, int *dims, bool *periods, int *coords) const {
        std::vector<int> found(most > 0 ? most : 0);
        MPI_Cart_get(handle, most, dims, found.data(), coords);
        for (int is_periodic : found) *periods++ = is_periodic;
    }
    virtual int Get_cart_rank(Ints coords) const { return result<int>(MPI_Cart_rank, handle, coords); }
    virtual void Get_coords(int rank, int most, int *coords) const {
        MPI_Cart_coords(handle, rank, most, coords);
    }
    virtual void Shift(int direction, int step, int &from, int &to) const {
        MPI_Cart_shift(handle, direction, step, &from, &to);
    }
    virtual Cartcomm Sub(const bool *remain) const {
        return derive(MPI_Cart_sub, in_c<int>(remain, Get_dim()).data());
    }
    virtual int Map(int ndims, Ints dims, const bool *periods) const {
        return result<int>(MPI_Cart_map, handle, ndims, dims, in_c<int>(periods, ndims).data());
    }
};

class Graphcomm : public Intracomm {
    DERIVES(Graphcomm, Intracomm)
    virtual void Get_dims(int *nodes, int *edges) const { MPI_Graphdims_get(handle, nodes, edges); }
    virtual void Get_topo(int max_index, int max_edges, int *index, int *edges) const {
        MPI_Graph_get(handle, max_index, max_edges, index, edges);
    }
    virtual int Get_neighbors_count(int rank) const {
        return result<int>(MPI_Graph_neighbors_count, handle, rank);
    }
    virtual void Get_neighbors(int rank, int most, int *neighbours) const {
        MPI_Graph_neighbors(handle, rank, most, neighbours);
    }
    virtual int Map(int nodes, Ints index, Ints edges) const {
        return result<int>(MPI_Graph_map, handle, nodes, index, edges);
    }
};

class Intercomm : public Comm {
    DERIVES(Intercomm, Comm)
    virtual int Get_remote_size() const { return result<int>(MPI_Comm_remote_size, handle); }
    virtual Group Get_remote_group() const { return result<MPI_Group>(MPI_Comm_remote_group, handle); }
    virtual Intracomm Merge(bool high) const { return derive(MPI_Intercomm_merge, high); }
    virtual Intercomm Create(const Group &group) const { return derive(MPI_Comm_create, group); }
    virtual Intercomm Split(int colour, int key) const { return derive(MPI_Comm_split, colour, key); }
};

}  // namespace MPI
