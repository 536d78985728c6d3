/* The small procedures that MPICH's and Open MPI's modules both have, under names of their own. */

/* The kinds of handle that a program can compare with == and /=. */
#define FOR_EACH_HANDLE(declare) \
    declare(comm);               \
    declare(datatype);           \
    declare(errhandler);         \
    declare(file);               \
    declare(group);              \
    declare(info);               \
    declare(message);            \
    declare(op);                 \
    declare(request);            \
    declare(session);            \
    declare(win)

ROUTINE int equal(const int *a, const int *b) { return *a == *b; }
ROUTINE int different(const int *a, const int *b) { return *a != *b; }

/* MPI_Sizeof, of which there is one for each type. */
#define SIZE_IS(bytes)                                                            \
    ROUTINE void size_is_##bytes(UNUSED void *variable, int *size, int *ierror) { \
        *size = bytes;                                                            \
        if (ierror) *ierror = MPI_SUCCESS;                                        \
    }
SIZE_IS(1)
SIZE_IS(2)
SIZE_IS(4)
SIZE_IS(8)
SIZE_IS(16)
SIZE_IS(32)
