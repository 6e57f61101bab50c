/* Functions that exist only so that programs which mention them build and load. Each raises
 * MPI_ERR_UNSUPPORTED_OPERATION. Include <mpi.h>, not this file.
 *
 * The libraries' build scripts make a stub for every line. Add no function of MPI 4 or later:
 * mpi4py uses those whenever they exist. */

/* Spawning and connecting. */
SHRIMPI_FUNCTION(int, MPI_Close_port, (const char *))
SHRIMPI_FUNCTION(int, MPI_Comm_accept, (const char *, MPI_Info, int, MPI_Comm, MPI_Comm *))
SHRIMPI_FUNCTION(int, MPI_Comm_connect, (const char *, MPI_Info, int, MPI_Comm, MPI_Comm *))
SHRIMPI_FUNCTION(int, MPI_Comm_join, (int, MPI_Comm *))
SHRIMPI_FUNCTION(int, MPI_Comm_spawn, (const char *, char **, int, MPI_Info, int, MPI_Comm, MPI_Comm *, int *))
SHRIMPI_FUNCTION(int, MPI_Comm_spawn_multiple, (int, char **, char ***, const int *, const MPI_Info *, int, MPI_Comm, MPI_Comm *, int *))
SHRIMPI_FUNCTION(int, MPI_Lookup_name, (const char *, MPI_Info, char *))
SHRIMPI_FUNCTION(int, MPI_Open_port, (MPI_Info, char *))
SHRIMPI_FUNCTION(int, MPI_Publish_name, (const char *, MPI_Info, const char *))
SHRIMPI_FUNCTION(int, MPI_Unpublish_name, (const char *, MPI_Info, const char *))
