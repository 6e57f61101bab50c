/* shrimpi's C interface in the MPICH ABI, which Intel MPI, MVAPICH and Cray MPI share.
 * Build with mpicc or mpicxx, or link with -lmpi. */
#ifndef SHRIMPI_MPI_H
#define SHRIMPI_MPI_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef long MPI_Aint;
__extension__ typedef long long MPI_Count;
__extension__ typedef long long MPI_Offset;

typedef int MPI_Comm;
typedef int MPI_Datatype;
typedef int MPI_Errhandler;
typedef int MPI_Group;
typedef int MPI_Info;
typedef int MPI_Message;
typedef int MPI_Op;
typedef int MPI_Request;
typedef int MPI_Session;
typedef int MPI_Win;
/* The structure's tag is part of the ABI: C++ puts it in the names of functions. */
typedef struct ADIOI_FileD *MPI_File;

typedef struct MPI_Status {
    int shrimpi_private[2];
    int MPI_SOURCE;
    int MPI_TAG;
    int MPI_ERROR;
} MPI_Status;

typedef struct {
    int shrimpi_private[2];
    int MPI_SOURCE;
    int MPI_TAG;
    int MPI_ERROR;
} MPI_F08_status;

#define SHRIMPI_ABI(mpich, standard) mpich
#define SHRIMPI_TOOL(name) struct MPIR_T_##name##_s

#include "shrimpi/mpich_constants.h"
#include "shrimpi/common.h"

/* The markers of bounds, which MPI 3.0 removed. */
#define MPI_LB ((MPI_Datatype)0x4c000010)
#define MPI_UB ((MPI_Datatype)0x4c000011)

/* Likewise. No datatype decodes as one of these. */
#define MPI_COMBINER_HVECTOR_INTEGER 5
#define MPI_COMBINER_HINDEXED_INTEGER 8
#define MPI_COMBINER_STRUCT_INTEGER 11

/* The requests of files, by their names before MPI 2. */
#define MPIO_USES_MPI_REQUEST
#define MPIO_Request MPI_Request
#define MPIO_Test MPI_Test
#define MPIO_Wait MPI_Wait

extern int *const MPI_UNWEIGHTED;
extern int *const MPI_WEIGHTS_EMPTY;
extern MPI_Fint *MPI_F_STATUS_IGNORE;
extern MPI_Fint *MPI_F_STATUSES_IGNORE;
extern MPI_F08_status *MPI_F08_STATUS_IGNORE;
extern MPI_F08_status *MPI_F08_STATUSES_IGNORE;
extern const MPI_T_pvar_handle MPI_T_PVAR_ALL_HANDLES;

int MPIR_Dup_fn(MPI_Comm comm, int keyval, void *state, void *value, void *copy, int *keep);
#define SHRIMPI_DUP_FN MPIR_Dup_fn

#ifdef __cplusplus
}
#endif

#endif
