//! Predefined handles: the value in the MPICH ABI, then in the standard ABI.

constants! { Handle::predefined;
    "MPI_Op" as MPI_Op {
        MPI_OP_NULL = 0x1800_0000, 0x20;
        MPI_SUM = 0x5800_0003, 0x21;
        MPI_MIN = 0x5800_0002, 0x22;
        MPI_MAX = 0x5800_0001, 0x23;
        MPI_PROD = 0x5800_0004, 0x24;
        MPI_BAND = 0x5800_0006, 0x28;
        MPI_BOR = 0x5800_0008, 0x29;
        MPI_BXOR = 0x5800_000a, 0x2a;
        MPI_LAND = 0x5800_0005, 0x30;
        MPI_LOR = 0x5800_0007, 0x31;
        MPI_LXOR = 0x5800_0009, 0x32;
        MPI_MINLOC = 0x5800_000b, 0x38;
        MPI_MAXLOC = 0x5800_000c, 0x39;
        MPI_REPLACE = 0x5800_000d, 0x3c;
        MPI_NO_OP = 0x5800_000e, 0x3d;
    }
    "MPI_Comm" as MPI_Comm {
        MPI_COMM_NULL = 0x0400_0000, 0x100;
        MPI_COMM_WORLD = 0x4400_0000, 0x101;
        MPI_COMM_SELF = 0x4400_0001, 0x102;
    }
    "MPI_Group" as MPI_Group {
        MPI_GROUP_NULL = 0x0800_0000, 0x108;
        MPI_GROUP_EMPTY = 0x4800_0000, 0x109;
    }
    "MPI_Win" as MPI_Win {
        MPI_WIN_NULL = 0x2000_0000, 0x110;
    }
    "MPI_File" as MPI_File {
        MPI_FILE_NULL = 0x0, 0x118;
    }
    "MPI_Session" as MPI_Session {
        MPI_SESSION_NULL = 0x3800_0000, 0x120;
    }
    "MPI_Message" as MPI_Message {
        MPI_MESSAGE_NULL = 0x2c00_0000, 0x128;
        MPI_MESSAGE_NO_PROC = 0x6c00_0000, 0x129;
    }
    "MPI_Info" as MPI_Info {
        MPI_INFO_NULL = 0x1c00_0000, 0x130;
        MPI_INFO_ENV = 0x5c00_0001, 0x131;
    }
    "MPI_Errhandler" as MPI_Errhandler {
        MPI_ERRHANDLER_NULL = 0x1400_0000, 0x140;
        MPI_ERRORS_ARE_FATAL = 0x5400_0000, 0x141;
        MPI_ERRORS_ABORT = 0x5400_0003, 0x142;
        MPI_ERRORS_RETURN = 0x5400_0001, 0x143;
    }
    "MPI_Request" as MPI_Request {
        MPI_REQUEST_NULL = 0x2c00_0000, 0x180;
    }
    "MPI_Datatype" as MPI_Datatype {
        MPI_DATATYPE_NULL = 0x0c00_0000, 0x200;
        MPI_AINT = 0x4c00_0843, 0x201;
        MPI_COUNT = 0x4c00_0845, 0x202;
        MPI_OFFSET = 0x4c00_0844, 0x203;
        MPI_PACKED = 0x4c00_010f, 0x207;
        MPI_SHORT = 0x4c00_0203, 0x208;
        MPI_INT = 0x4c00_0405, 0x209;
        MPI_LONG = 0x4c00_0807, 0x20a;
        MPI_LONG_LONG = 0x4c00_0809, 0x20b;
        MPI_LONG_LONG_INT = 0x4c00_0809, 0x20b;
        MPI_UNSIGNED_SHORT = 0x4c00_0204, 0x20c;
        MPI_UNSIGNED = 0x4c00_0406, 0x20d;
        MPI_UNSIGNED_LONG = 0x4c00_0808, 0x20e;
        MPI_UNSIGNED_LONG_LONG = 0x4c00_0819, 0x20f;
        MPI_FLOAT = 0x4c00_040a, 0x210;
        MPI_C_FLOAT_COMPLEX = 0x4c00_0840, 0x212;
        MPI_C_COMPLEX = 0x4c00_0840, 0x212;
        MPI_CXX_FLOAT_COMPLEX = 0x4c00_0834, 0x213;
        MPI_DOUBLE = 0x4c00_080b, 0x214;
        MPI_C_DOUBLE_COMPLEX = 0x4c00_1041, 0x216;
        MPI_CXX_DOUBLE_COMPLEX = 0x4c00_1035, 0x217;
        MPI_LOGICAL = 0x4c00_041d, 0x218;
        MPI_INTEGER = 0x4c00_041b, 0x219;
        MPI_REAL = 0x4c00_041c, 0x21a;
        MPI_COMPLEX = 0x4c00_081e, 0x21b;
        MPI_DOUBLE_PRECISION = 0x4c00_081f, 0x21c;
        MPI_DOUBLE_COMPLEX = 0x4c00_1022, 0x21d;
        MPI_CHARACTER = 0x4c00_011a, 0x21e;
        MPI_LONG_DOUBLE = 0x4c00_100c, 0x220;
        MPI_C_LONG_DOUBLE_COMPLEX = 0x4c00_2042, 0x224;
        MPI_CXX_LONG_DOUBLE_COMPLEX = 0x4c00_2036, 0x225;
        MPI_FLOAT_INT = 0x8c00_0000, 0x228;
        MPI_DOUBLE_INT = 0x8c00_0001, 0x229;
        MPI_LONG_INT = 0x8c00_0002, 0x22a;
        MPI_2INT = 0x4c00_0816, 0x22b;
        MPI_SHORT_INT = 0x8c00_0003, 0x22c;
        MPI_LONG_DOUBLE_INT = 0x8c00_0004, 0x22d;
        MPI_2REAL = 0x4c00_0821, 0x230;
        MPI_2DOUBLE_PRECISION = 0x4c00_1023, 0x231;
        MPI_2INTEGER = 0x4c00_0820, 0x232;
        MPI_C_BOOL = 0x4c00_013f, 0x238;
        MPI_CXX_BOOL = 0x4c00_0133, 0x239;
        MPI_WCHAR = 0x4c00_040e, 0x23c;
        MPI_INT8_T = 0x4c00_0137, 0x240;
        MPI_UINT8_T = 0x4c00_013b, 0x241;
        MPI_CHAR = 0x4c00_0101, 0x243;
        MPI_SIGNED_CHAR = 0x4c00_0118, 0x244;
        MPI_UNSIGNED_CHAR = 0x4c00_0102, 0x245;
        MPI_BYTE = 0x4c00_010d, 0x247;
        MPI_INT16_T = 0x4c00_0238, 0x248;
        MPI_UINT16_T = 0x4c00_023c, 0x249;
        MPI_INT32_T = 0x4c00_0439, 0x250;
        MPI_UINT32_T = 0x4c00_043d, 0x251;
        MPI_INT64_T = 0x4c00_083a, 0x258;
        MPI_UINT64_T = 0x4c00_083e, 0x259;
        MPI_LOGICAL1 = 0x4c00_0147, 0x2c0;
        MPI_INTEGER1 = 0x4c00_012d, 0x2c1;
        MPI_LOGICAL2 = 0x4c00_0248, 0x2c8;
        MPI_INTEGER2 = 0x4c00_022f, 0x2c9;
        MPI_REAL2 = 0x4c00_0226, 0x2ca;
        MPI_LOGICAL4 = 0x4c00_0449, 0x2d0;
        MPI_INTEGER4 = 0x4c00_0430, 0x2d1;
        MPI_REAL4 = 0x4c00_0427, 0x2d2;
        MPI_COMPLEX4 = 0x4c00_042e, 0x2d3;
        MPI_LOGICAL8 = 0x4c00_084a, 0x2d8;
        MPI_INTEGER8 = 0x4c00_0831, 0x2d9;
        MPI_REAL8 = 0x4c00_0829, 0x2da;
        MPI_COMPLEX8 = 0x4c00_0828, 0x2db;
        MPI_LOGICAL16 = 0x4c00_104b, 0x2e0;
        MPI_INTEGER16 = 0x4c00_1032, 0x2e1;
        MPI_REAL16 = 0x4c00_102b, 0x2e2;
        MPI_COMPLEX16 = 0x4c00_102a, 0x2e3;
        MPI_COMPLEX32 = 0x4c00_202c, 0x2eb;
    }
}
