/* What both ABIs spell alike: callbacks and prototypes. Include <mpi.h>, not this file. */

#define SHRIMPI 1

typedef int MPI_Fint;

/* For printf. */
#define MPI_AINT_FMT_DEC_SPEC "%ld"
#define MPI_AINT_FMT_HEX_SPEC "%lx"

/* Reductions. */
typedef void MPI_User_function(void *in, void *inout, int *count, MPI_Datatype *datatype);
typedef void MPI_User_function_c(void *in, void *inout, MPI_Count *count, MPI_Datatype *datatype);

/* Generalized requests. */
typedef int MPI_Grequest_query_function(void *state, MPI_Status *status);
typedef int MPI_Grequest_free_function(void *state);
typedef int MPI_Grequest_cancel_function(void *state, int complete);

/* Error handlers. The shorter names are those of MPI 1 and 2.0. */
typedef void MPI_Comm_errhandler_function(MPI_Comm *comm, int *code, ...);
typedef void MPI_File_errhandler_function(MPI_File *file, int *code, ...);
typedef void MPI_Session_errhandler_function(MPI_Session *session, int *code, ...);
typedef void MPI_Win_errhandler_function(MPI_Win *win, int *code, ...);
typedef MPI_Comm_errhandler_function MPI_Comm_errhandler_fn;
typedef MPI_Comm_errhandler_function MPI_Handler_function;
typedef MPI_File_errhandler_function MPI_File_errhandler_fn;
typedef MPI_Win_errhandler_function MPI_Win_errhandler_fn;

/* Attributes. The names without a kind of object are those of MPI 1. */
typedef int MPI_Comm_copy_attr_function(MPI_Comm comm, int keyval, void *state, void *value, void *copy, int *keep);
typedef int MPI_Type_copy_attr_function(MPI_Datatype type, int keyval, void *state, void *value, void *copy, int *keep);
typedef int MPI_Win_copy_attr_function(MPI_Win win, int keyval, void *state, void *value, void *copy, int *keep);
typedef int MPI_Comm_delete_attr_function(MPI_Comm comm, int keyval, void *value, void *state);
typedef int MPI_Type_delete_attr_function(MPI_Datatype type, int keyval, void *value, void *state);
typedef int MPI_Win_delete_attr_function(MPI_Win win, int keyval, void *value, void *state);
typedef MPI_Comm_copy_attr_function MPI_Copy_function;
typedef MPI_Comm_delete_attr_function MPI_Delete_function;

#define MPI_COMM_DUP_FN ((MPI_Comm_copy_attr_function *)SHRIMPI_DUP_FN)
#define MPI_TYPE_DUP_FN ((MPI_Type_copy_attr_function *)SHRIMPI_DUP_FN)
#define MPI_WIN_DUP_FN ((MPI_Win_copy_attr_function *)SHRIMPI_DUP_FN)
#define MPI_COMM_NULL_COPY_FN ((MPI_Comm_copy_attr_function *)0)
#define MPI_TYPE_NULL_COPY_FN ((MPI_Type_copy_attr_function *)0)
#define MPI_WIN_NULL_COPY_FN ((MPI_Win_copy_attr_function *)0)
#define MPI_COMM_NULL_DELETE_FN ((MPI_Comm_delete_attr_function *)0)
#define MPI_TYPE_NULL_DELETE_FN ((MPI_Type_delete_attr_function *)0)
#define MPI_WIN_NULL_DELETE_FN ((MPI_Win_delete_attr_function *)0)
#define MPI_DUP_FN MPI_COMM_DUP_FN
#define MPI_NULL_COPY_FN MPI_COMM_NULL_COPY_FN
#define MPI_NULL_DELETE_FN MPI_COMM_NULL_DELETE_FN

/* Data representations of files. */
typedef int MPI_Datarep_conversion_function(void *user, MPI_Datatype type, int count, void *file, MPI_Offset at, void *state);
typedef int MPI_Datarep_conversion_function_c(void *user, MPI_Datatype type, MPI_Count count, void *file, MPI_Offset at, void *state);
typedef int MPI_Datarep_extent_function(MPI_Datatype type, MPI_Aint *extent, void *state);
#define MPI_CONVERSION_FN_NULL ((MPI_Datarep_conversion_function *)0)
#define MPI_CONVERSION_FN_NULL_C ((MPI_Datarep_conversion_function_c *)0)

/* The tool interface. */
typedef SHRIMPI_TOOL(enum) *MPI_T_enum;
typedef SHRIMPI_TOOL(cvar_handle) *MPI_T_cvar_handle;
typedef SHRIMPI_TOOL(pvar_handle) *MPI_T_pvar_handle;
typedef SHRIMPI_TOOL(pvar_session) *MPI_T_pvar_session;
typedef SHRIMPI_TOOL(event_registration) *MPI_T_event_registration;
typedef SHRIMPI_TOOL(event_instance) *MPI_T_event_instance;
typedef int MPI_T_cb_safety;
typedef int MPI_T_source_order;
typedef void MPI_T_event_cb_function(MPI_T_event_instance event, MPI_T_event_registration registration, MPI_T_cb_safety safety, void *state);
typedef void MPI_T_event_free_cb_function(MPI_T_event_registration registration, MPI_T_cb_safety safety, void *state);
typedef void MPI_T_event_dropped_cb_function(MPI_Count count, MPI_T_event_registration registration, int source, MPI_T_cb_safety safety, void *state);
#define MPI_T_ENUM_NULL ((MPI_T_enum)0)
#define MPI_T_CVAR_HANDLE_NULL ((MPI_T_cvar_handle)0)
#define MPI_T_PVAR_HANDLE_NULL ((MPI_T_pvar_handle)0)
#define MPI_T_PVAR_SESSION_NULL ((MPI_T_pvar_session)0)

/* Each function has a second name, with a P in front, for profilers to call. */
#define SHRIMPI_FUNCTION(result, name, parameters) \
    result name parameters;                        \
    result P##name parameters;
#include "events.h"
#include "functions.h"
#undef SHRIMPI_FUNCTION

/* -Wno-type-safety silences these warnings, and a cast to void * does so for one call. */
#if defined(__clang__) && !defined(SHRIMPI_NO_TYPE_TAGS)
#define SHRIMPI_TAG(name, type, mpich, standard) \
    static const int shrimpi_tag_##name __attribute__((unused, type_tag_for_datatype(MPI, type))) = SHRIMPI_ABI(mpich, standard);
#define SHRIMPI_TAGGED(name, buffer, datatype) \
    extern __typeof__(name) name __attribute__((pointer_with_type_tag(MPI, buffer, datatype)));
#include "type_tags.h"
#undef SHRIMPI_TAG
#undef SHRIMPI_TAGGED
#endif
