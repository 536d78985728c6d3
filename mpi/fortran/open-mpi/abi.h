/* What only the routines of libmpi_mpifh use. */

static inline int c_keyval(int key) { return key; }

/* handles.c */

/* Room for an array of C's handles. */
void *handle_room(int count);
/* How long the arrays of a call on `comm` are. */
int count_of_peers(MPI_Comm comm);
int count_of_sources(MPI_Comm comm);
int count_of_destinations(MPI_Comm comm);

/* Like the C functions, but the callback is a subroutine, and is passed Fortran's handles. */
int create_with_MPI_User_function(MPI_User_function *function, int commute, MPI_Op *op);
int create_with_MPI_Comm_errhandler_function(MPI_Comm_errhandler_function *, MPI_Errhandler *);
int create_with_MPI_File_errhandler_function(MPI_File_errhandler_function *, MPI_Errhandler *);
int create_with_MPI_Session_errhandler_function(MPI_Session_errhandler_function *, MPI_Errhandler *);
int create_with_MPI_Win_errhandler_function(MPI_Win_errhandler_function *, MPI_Errhandler *);

/* predefined.c: the sentinels, which are common blocks that a program defines too. */
extern VISIBLE int mpi_fortran_bottom_, mpi_fortran_in_place_, mpi_fortran_errcodes_ignore_;
extern VISIBLE int mpi_fortran_unweighted_, mpi_fortran_weights_empty_;
extern VISIBLE MPI_Status mpi_fortran_status_ignore_, mpi_fortran_statuses_ignore_;
extern VISIBLE char mpi_fortran_argv_null_, mpi_fortran_argvs_null_;
