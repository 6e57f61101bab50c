/* shrimpi's C interface in the standard ABI of MPI 5.0.
 * Build with mpicc_abi or mpicxx_abi, or link with -lmpi_abi. */
#ifndef SHRIMPI_MPI_H
#define SHRIMPI_MPI_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define MPI_ABI_VERSION 1
#define MPI_ABI_SUBVERSION 0

typedef intptr_t MPI_Aint;
typedef int64_t MPI_Count;
typedef int64_t MPI_Offset;

typedef struct MPI_ABI_Comm *MPI_Comm;
typedef struct MPI_ABI_Datatype *MPI_Datatype;
typedef struct MPI_ABI_Errhandler *MPI_Errhandler;
typedef struct MPI_ABI_File *MPI_File;
typedef struct MPI_ABI_Group *MPI_Group;
typedef struct MPI_ABI_Info *MPI_Info;
typedef struct MPI_ABI_Message *MPI_Message;
typedef struct MPI_ABI_Op *MPI_Op;
typedef struct MPI_ABI_Request *MPI_Request;
typedef struct MPI_ABI_Session *MPI_Session;
typedef struct MPI_ABI_Win *MPI_Win;

typedef struct {
    int MPI_SOURCE;
    int MPI_TAG;
    int MPI_ERROR;
    int MPI_internal[5];
} MPI_Status;
typedef MPI_Status MPI_F08_status;

#define SHRIMPI_ABI(mpich, standard) standard
#define SHRIMPI_TOOL(name) struct MPI_ABI_T_##name

#include "../shrimpi/standard_constants.h"
#include "../shrimpi/common.h"

#define MPI_UNWEIGHTED ((int *)10)
#define MPI_WEIGHTS_EMPTY ((int *)11)
#define MPI_T_PVAR_ALL_HANDLES ((MPI_T_pvar_handle)1)
#define SHRIMPI_DUP_FN 1

#ifdef __cplusplus
}
#endif

#endif
