/* Array sections with strides as the buffers of mpi_f08.
 *
 * A section that is exactly one message becomes a datatype. Any other, such as the operand of a
 * reduction, is copied. The copy of a nonblocking call waits in a list until a Fortran routine
 * finds its request complete. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "binding.h"

struct shape {
    char *base;
    size_t element_bytes, elements;
    int rank;
    CFI_dim_t dimensions[CFI_MAX_RANK];
};

struct copy {
    struct shape shape;
    char *data;
    /* What `data` held before MPI wrote to it, unless MPI only reads it. Only elements that differ
     * go back, since the program may be using those that the call does not cover. */
    char *before;
    MPI_Request request;
    /* While it is claimed: the program's variable that holds `request`. */
    const MPI_Request *variable;
    struct copy *next;
};

/* Changed under the lock. Atomic so that calls can skip the lock while it is empty; whoever passes
 * a request to another thread orders the two already. */
static struct copy *_Atomic waiting;
static pthread_mutex_t waiting_lock = PTHREAD_MUTEX_INITIALIZER;

static bool is_contiguous(const CFI_cdesc_t *array) {
    CFI_index_t stride = (CFI_index_t)array->elem_len;
    bool adjacent = true;
    for (int d = 0; d < array->rank; d++) {
        /* Empty, or of assumed size. */
        if (array->dim[d].extent <= 0) return true;
        adjacent &= array->dim[d].extent == 1 || array->dim[d].sm == stride;
        stride *= array->dim[d].extent;
    }
    return adjacent;
}

static struct shape shape_of(const CFI_cdesc_t *array) {
    struct shape shape = {array->base_addr, array->elem_len, 1, array->rank, {{0}}};
    for (int d = 0; d < array->rank; d++) {
        shape.dimensions[d] = array->dim[d];
        shape.elements *= array->dim[d].extent;
    }
    return shape;
}

/* The element after `element` in array order. `index` holds the subscripts, from 0. */
static char *next_element(const struct shape *shape, char *element, CFI_index_t *index) {
    for (int d = 0; d < shape->rank; d++) {
        const CFI_dim_t *dimension = &shape->dimensions[d];
        if (++index[d] < dimension->extent) return element + dimension->sm;
        element -= (dimension->extent - 1) * dimension->sm;
        index[d] = 0;
    }
    return element;
}

static void fill(struct copy *copy) {
    size_t bytes = copy->shape.element_bytes, total = bytes * copy->shape.elements;
    CFI_index_t index[CFI_MAX_RANK] = {0};
    char *element = copy->shape.base;
    for (size_t at = 0; at < total; at += bytes) {
        memcpy(copy->data + at, element, bytes);
        element = next_element(&copy->shape, element, index);
    }
    if (copy->before) memcpy(copy->before, copy->data, total);
}

static void write_back(struct copy *copy) {
    if (!copy->before) return;
    size_t bytes = copy->shape.element_bytes, total = bytes * copy->shape.elements;
    CFI_index_t index[CFI_MAX_RANK] = {0};
    char *element = copy->shape.base;
    for (size_t at = 0; at < total; at += bytes) {
        if (memcmp(copy->data + at, copy->before + at, bytes)) memcpy(element, copy->data + at, bytes);
        element = next_element(&copy->shape, element, index);
    }
    memcpy(copy->before, copy->data, total);
}

static void finish(struct copy *copy) {
    write_back(copy);
    free(copy->data);
    free(copy->before);
    free(copy);
}

static void keep_waiting(struct copy *copy) {
    pthread_mutex_lock(&waiting_lock);
    copy->next = waiting;
    waiting = copy;
    pthread_mutex_unlock(&waiting_lock);
}

struct section open_section(const CFI_cdesc_t *array, enum access access) {
    if (is_contiguous(array)) return (struct section){.address = c_buffer(array->base_addr)};
    struct copy *copy = allocate(sizeof *copy);
    copy->shape = shape_of(array);
    size_t total = copy->shape.element_bytes * copy->shape.elements;
    copy->data = allocate(total);
    if (access == WRITTEN) copy->before = allocate(total);
    fill(copy);
    return (struct section){.address = copy->data, .copy = copy};
}

/* Whether `count` items of `datatype` are the array's elements, one each. */
static bool covers(const CFI_cdesc_t *array, MPI_Count count, MPI_Datatype datatype) {
    MPI_Count start, extent, data_start, data_extent;
    if (datatype == MPI_DATATYPE_NULL || count != (MPI_Count)shape_of(array).elements) return false;
    return PMPI_Type_get_extent_c(datatype, &start, &extent) == MPI_SUCCESS &&
           PMPI_Type_get_true_extent_c(datatype, &data_start, &data_extent) == MPI_SUCCESS &&
           extent == (MPI_Count)array->elem_len && data_start >= 0 &&
           data_start + data_extent <= extent;
}

struct section open_message(const CFI_cdesc_t *array, enum access access, MPI_Count count,
                            MPI_Datatype datatype) {
    if (is_contiguous(array) || !covers(array, count, datatype)) {
        struct section section = open_section(array, access);
        section.count = count;
        section.datatype = datatype;
        return section;
    }
    for (int d = 0; d < array->rank; d++) {
        MPI_Datatype inner = datatype;
        PMPI_Type_create_hvector_c(array->dim[d].extent, 1, array->dim[d].sm, inner, &datatype);
        if (d > 0) PMPI_Type_free(&inner);
    }
    PMPI_Type_commit(&datatype);
    return (struct section){array->base_addr, .count = 1, datatype, .owns_datatype = true};
}

static _Noreturn void refuse(const char *call, const char *advice) {
    fprintf(stderr, "ripstop: %s: the buffer is an array section with gaps; %s\n", call, advice);
    PMPI_Abort(MPI_COMM_WORLD, MPI_ERR_BUFFER);
    abort();
}

struct section open_in_place(const CFI_cdesc_t *array, MPI_Count count, MPI_Datatype datatype,
                             const char *call) {
    if (count <= 0 || datatype == MPI_DATATYPE_NULL)
        return (struct section){array->base_addr, .count = count, datatype};
    if (!is_contiguous(array) && !covers(array, count, datatype))
        refuse(call, "give one item of the datatype for each of its elements");
    return open_message(array, READ, count, datatype);
}

void *whole_array(const CFI_cdesc_t *array, const char *call) {
    if (!is_contiguous(array)) refuse(call, "pass a contiguous array");
    return c_buffer(array->base_addr);
}

void close_section(struct section *section, MPI_Request request) {
    if (section->owns_datatype) PMPI_Type_free(&section->datatype);
    if (!section->copy) return;
    section->copy->request = request;
    if (request == MPI_REQUEST_NULL)
        finish(section->copy);
    else
        keep_waiting(section->copy);
}

struct copy *claim_copies(const MPI_Request *requests, int count) {
    if (!atomic_load_explicit(&waiting, memory_order_relaxed)) return NULL;
    struct copy *claimed = NULL, *others = NULL;
    pthread_mutex_lock(&waiting_lock);
    for (struct copy *copy = waiting, *next; copy; copy = next) {
        int i = 0;
        while (i < count && requests[i] != copy->request) i++;
        struct copy **list = i < count ? &claimed : &others;
        copy->variable = &requests[i];
        next = copy->next;
        copy->next = *list;
        *list = copy;
    }
    waiting = others;
    pthread_mutex_unlock(&waiting_lock);
    return claimed;
}

/* Also true of a persistent request that is not active. */
static bool is_complete(MPI_Request request) {
    int flag = false;
    PMPI_Request_get_status(request, &flag, MPI_STATUS_IGNORE);
    return flag;
}

void refill_copies(struct copy *claimed) {
    for (struct copy *copy = claimed, *next; copy; copy = next) {
        next = copy->next;
        fill(copy);
        keep_waiting(copy);
    }
}

void settle_copies(struct copy *claimed) {
    for (struct copy *copy = claimed, *next; copy; copy = next) {
        next = copy->next;
        if (*copy->variable == MPI_REQUEST_NULL) {
            finish(copy);
        } else {
            if (is_complete(copy->request)) write_back(copy);
            keep_waiting(copy);
        }
    }
}

void discard_copies(struct copy *claimed) {
    for (struct copy *copy = claimed, *next; copy; copy = next) {
        next = copy->next;
        /* Nothing tells when a freed request ends, so the copy of an active one stays for good. */
        if (is_complete(copy->request)) finish(copy);
    }
}

ROUTINE void size_of(const CFI_cdesc_t *variable, int *size, int *ierror) {
    *size = (int)variable->elem_len;
    if (ierror) *ierror = MPI_SUCCESS;
}
EXPORT(size_of, "MPI_Sizeof_f08ts");
EXPORT(size_of, "PMPI_Sizeof_f08ts");
