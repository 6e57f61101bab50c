//! Numbers and special pointers: the value in the MPICH ABI, then in the standard ABI.

constants! { std::convert::identity;
    "int" as c_int {
        MPI_VERSION = 4, 5;
        MPI_SUBVERSION = 1, 0;
        MPI_MAX_DATAREP_STRING = 128, 128;
        MPI_MAX_ERROR_STRING = 512, 512;
        MPI_MAX_INFO_KEY = 255, 256;
        MPI_MAX_INFO_VAL = 1024, 1024;
        MPI_MAX_LIBRARY_VERSION_STRING = 8192, 8192;
        MPI_MAX_OBJECT_NAME = 128, 128;
        MPI_MAX_PORT_NAME = 256, 1024;
        MPI_MAX_PROCESSOR_NAME = 128, 256;
        MPI_MAX_STRINGTAG_LEN = 256, 1024;
        MPI_MAX_PSET_NAME_LEN = 256, 1024;
        MPI_BSEND_OVERHEAD = 96, 512;
        MPI_F_STATUS_SIZE = 5, 8;
        MPI_F_SOURCE = 2, 0;
        MPI_F_TAG = 3, 1;
        MPI_F_ERROR = 4, 2;
        MPI_ERR_LASTCODE = 0x3fff_ffff, 0x3fff;
        MPI_MODE_APPEND = 128, 1;
        MPI_MODE_CREATE = 1, 2;
        MPI_MODE_DELETE_ON_CLOSE = 16, 4;
        MPI_MODE_EXCL = 64, 8;
        MPI_MODE_RDONLY = 2, 16;
        MPI_MODE_RDWR = 8, 32;
        MPI_MODE_SEQUENTIAL = 256, 64;
        MPI_MODE_UNIQUE_OPEN = 32, 128;
        MPI_MODE_WRONLY = 4, 256;
        MPI_MODE_NOCHECK = 1024, 1024;
        MPI_MODE_NOPRECEDE = 8192, 2048;
        MPI_MODE_NOPUT = 4096, 4096;
        MPI_MODE_NOSTORE = 2048, 8192;
        MPI_MODE_NOSUCCEED = 16384, 16384;
        MPI_ANY_SOURCE = -2, -1;
        MPI_ANY_TAG = -1, -2;
        MPI_PROC_NULL = -1, -3;
        MPI_ROOT = -3, -4;
        MPI_UNDEFINED = -32766, -32766;
        MPI_THREAD_SINGLE = 0, 0;
        MPI_THREAD_FUNNELED = 1, 1024;
        MPI_THREAD_SERIALIZED = 2, 2048;
        MPI_THREAD_MULTIPLE = 3, 4096;
        MPI_ORDER_C = 56, 12;
        MPI_ORDER_FORTRAN = 57, 15;
        MPI_DISTRIBUTE_NONE = 123, 16;
        MPI_DISTRIBUTE_BLOCK = 121, 17;
        MPI_DISTRIBUTE_CYCLIC = 122, 18;
        MPI_DISTRIBUTE_DFLT_DARG = -49767, 19;
        MPI_COMBINER_NAMED = 1, 101;
        MPI_COMBINER_DUP = 2, 102;
        MPI_COMBINER_CONTIGUOUS = 3, 103;
        MPI_COMBINER_VECTOR = 4, 104;
        MPI_COMBINER_HVECTOR = 6, 105;
        MPI_COMBINER_INDEXED = 7, 106;
        MPI_COMBINER_HINDEXED = 9, 107;
        MPI_COMBINER_INDEXED_BLOCK = 10, 108;
        MPI_COMBINER_HINDEXED_BLOCK = 19, 109;
        MPI_COMBINER_STRUCT = 12, 110;
        MPI_COMBINER_SUBARRAY = 13, 111;
        MPI_COMBINER_DARRAY = 14, 112;
        MPI_COMBINER_F90_REAL = 15, 113;
        MPI_COMBINER_F90_COMPLEX = 16, 114;
        MPI_COMBINER_F90_INTEGER = 17, 115;
        MPI_COMBINER_RESIZED = 18, 116;
        MPI_COMBINER_VALUE_INDEX = 20, 117;
        MPI_TYPECLASS_INTEGER = 2, 192;
        MPI_TYPECLASS_REAL = 1, 193;
        MPI_TYPECLASS_COMPLEX = 3, 194;
        MPI_IDENT = 0, 201;
        MPI_CONGRUENT = 1, 202;
        MPI_SIMILAR = 2, 203;
        MPI_UNEQUAL = 3, 204;
        MPI_CART = 2, 211;
        MPI_GRAPH = 1, 212;
        MPI_DIST_GRAPH = 3, 213;
        MPI_COMM_TYPE_SHARED = 1, 221;
        MPI_COMM_TYPE_HW_UNGUIDED = 3, 222;
        MPI_COMM_TYPE_HW_GUIDED = 2, 223;
        MPI_COMM_TYPE_RESOURCE_GUIDED = 4, 224;
        MPI_LOCK_EXCLUSIVE = 234, 301;
        MPI_LOCK_SHARED = 235, 302;
        MPI_WIN_FLAVOR_CREATE = 1, 311;
        MPI_WIN_FLAVOR_ALLOCATE = 2, 312;
        MPI_WIN_FLAVOR_DYNAMIC = 3, 313;
        MPI_WIN_FLAVOR_SHARED = 4, 314;
        MPI_WIN_UNIFIED = 2, 321;
        MPI_WIN_SEPARATE = 1, 322;
        MPI_SEEK_CUR = 602, 401;
        MPI_SEEK_END = 604, 402;
        MPI_SEEK_SET = 600, 403;
        MPI_KEYVAL_INVALID = 0x2400_0000, 0;
        MPI_TAG_UB = 0x6440_0001, 501;
        MPI_IO = 0x6440_0005, 502;
        MPI_HOST = 0x6440_0003, 503;
        MPI_WTIME_IS_GLOBAL = 0x6440_0007, 504;
        MPI_APPNUM = 0x6440_000d, 505;
        MPI_LASTUSEDCODE = 0x6440_000b, 506;
        MPI_UNIVERSE_SIZE = 0x6440_0009, 507;
        MPI_WIN_BASE = 0x6600_0001, 601;
        MPI_WIN_DISP_UNIT = 0x6600_0005, 602;
        MPI_WIN_SIZE = 0x6600_0003, 603;
        MPI_WIN_CREATE_FLAVOR = 0x6600_0007, 604;
        MPI_WIN_MODEL = 0x6600_0009, 605;
    }
    "void *" as *const c_void {
        MPI_BOTTOM = 0, 0;
        MPI_IN_PLACE = -1, 1;
        MPI_BUFFER_AUTOMATIC = -2, 2;
    }
    "char **" as *const c_void {
        MPI_ARGV_NULL = 0, 0;
    }
    "char ***" as *const c_void {
        MPI_ARGVS_NULL = 0, 0;
    }
    "int *" as *const c_void {
        MPI_ERRCODES_IGNORE = 0, 0;
    }
    "MPI_Status *" as *const c_void {
        MPI_STATUS_IGNORE = 1, 0;
        MPI_STATUSES_IGNORE = 1, 0;
    }
    "MPI_Offset" as MPI_Offset {
        MPI_DISPLACEMENT_CURRENT = -54278278, -1;
    }
}
