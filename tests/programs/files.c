/* Files under strain. The argument names the case; tests/suite/files.rs says what each shows. */
#include "file.h"
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>

static long peak_bytes(void) {
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_maxrss * 1024;
}

/* Each rank's view has 10⁸ pieces of one byte. If they are `uneven`, no two are evenly spaced. */
static void pieces(int uneven) {
    enum { PIECES = 100000000 };
    MPI_File file = scratch_file("pieces");
    MPI_Datatype four, spaced, mine;
    unsigned char *bytes = malloc(PIECES), start[8];
    CHECK_EQ(size, 2);
    for (int i = 0; i < PIECES; i++) bytes[i] = i % 101 * 2 + rank;
    long before = peak_bytes();
    MPI_Type_create_indexed_block(4, 1, rank ? (int[]){1, 3, 6, 8} : (int[]){0, 2, 5, 7}, MPI_BYTE, &four);
    MPI_Type_create_resized(uneven ? four : MPI_BYTE, 0, uneven ? 9 : 2, &spaced);
    MPI_Type_contiguous(uneven ? PIECES / 4 : PIECES, spaced, &mine);
    set_view(file, uneven ? 0 : rank, MPI_BYTE, mine, "native");
    for (int together = 0; together < 2; together++) {
        CHECK_OK(MPI_File_set_size(file, 0));
        CHECK_OK((together ? MPI_File_write_at_all : MPI_File_write_at)(file, 0, bytes, PIECES, MPI_BYTE, IGNORE));
        CHECK(plain_read("pieces", start, 4) == 4 && !memcmp(start, "\0\1\2\3", 4));
        memset(bytes, 0xff, PIECES);
        CHECK_OK((together ? MPI_File_read_at : MPI_File_read_at_all)(file, 0, bytes, PIECES, MPI_BYTE, IGNORE));
        for (int i = 0; i < PIECES; i++) if (bytes[i] != i % 101 * 2 + rank) FAIL("byte %d is wrong", i);
    }
    printf("%ld\n", peak_bytes() - before);
    CHECK_OK(MPI_File_close(&file));
}

/* One call moves more than 4 GiB. The memory is one small block mapped over and over. */
static void huge(int writes) {
    enum { BLOCK = 3 << 20, BLOCKS = 1400 };
    const MPI_Count total = (MPI_Count)BLOCK * BLOCKS;
    MPI_File file = scratch_file("huge");
    MPI_Status status;
    MPI_Offset length;
    FILE *block = tmpfile();
    char *bytes = mmap(NULL, total + 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0), mark;
    CHECK(bytes != MAP_FAILED && ftruncate(fileno(block), BLOCK) == 0);
    /* The blocks at 2 and 4 GiB stay private, so that a misplaced byte shows. */
    MPI_Count marks[] = {0, (1LL << 31) - 1, 1LL << 31, 1LL << 32, total - 1};
    for (int i = 1; i < BLOCKS - 1; i++)
        if (i != marks[2] / BLOCK && i != marks[3] / BLOCK)
            CHECK(mmap(bytes + (size_t)i * BLOCK, BLOCK, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, fileno(block), 0) != MAP_FAILED);
    for (int i = 0; i < LENGTH(marks); i++)
        if (writes) bytes[marks[i]] = i + 1;
        else CHECK_OK(MPI_File_write_at(file, marks[i], &(char){i + 1}, 1, MPI_CHAR, IGNORE));
    if (writes) CHECK_OK(MPI_File_write_all_c(file, bytes, total, MPI_BYTE, &status));
    else CHECK_OK(MPI_File_read_all_c(file, bytes, total + 4096, MPI_BYTE, &status));
    CHECK(count_of(&status, MPI_BYTE) == total && MPI_File_get_size(file, &length) == MPI_SUCCESS && length == total);
    for (int i = 0; i < LENGTH(marks); i++) {
        CHECK_OK(MPI_File_read_at(file, marks[i], &mark, 1, MPI_CHAR, IGNORE));
        CHECK(mark == i + 1 && bytes[marks[i]] == i + 1);
    }
    CHECK_OK(MPI_File_close(&file));
}

enum { INTS = 1 << 18 };

static void await_size(const char *name, long long bytes) {
    struct stat status;
    while (stat(name, &status) || status.st_size < bytes) usleep(1000);
}

/* No rank calls MPI until the file shows that the work is done. */
static void away(void) {
    MPI_File file = scratch_file("away");
    MPI_Request request;
    int *message = new_message(INTS);
    interleave(file, 3);
    for (int turn = 1; turn <= 2; turn++) {
        CHECK_OK((turn == 1 ? MPI_File_iwrite : MPI_File_iwrite_all)(file, message, INTS / 3 * 3, MPI_INT, &request));
        await_size("away", 4LL * turn * size * (INTS / 3 * 3));
        CHECK_OK(MPI_Wait(&request, IGNORE));
    }
    CHECK_OK(MPI_File_set_size(file, 0));
    CHECK_OK(MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "native", MPI_INFO_NULL));
    for (int i = 0; i < 100 && rank > 0; i++) CHECK_OK(MPI_File_write_shared(file, &rank, 1, MPI_INT, IGNORE));
    await_size("away", 400 * (size - 1));
    CHECK_OK(MPI_File_close(&file));
}

/* The file may not take all the data. Whichever way a write goes, it says so, and crashes nothing. */
static void cramped(int class, const char *reason) {
    int *message = new_message(INTS), runs[] = {1, 100, INTS};
    for (int i = 0; i < 2 * LENGTH(runs); i++) {
        MPI_File file = scratch_file("cramped");
        interleave(file, runs[i / 2]);
        check_reason((i % 2 ? MPI_File_write_all : MPI_File_write)(file, message, INTS, MPI_INT, IGNORE), class, "cramped", reason);
        CHECK_CLASS(MPI_File_preallocate(file, 4LL * size * INTS), class);
        CHECK_OK(MPI_File_close(&file));
    }
}

static void denied(void) {
    MPI_File file;
    CHECK(rank != 0 || (close(creat("drop", 0622)) == 0 && chmod("drop", 0622) == 0 && chmod(".", 0755) == 0));
    MPI_Barrier(WORLD);
    CHECK(rank == 0 || seteuid(65534) == 0);
    check_reason(MPI_File_open(WORLD, "drop", MPI_MODE_RDWR, MPI_INFO_NULL, &file), MPI_ERR_ACCESS, "drop", "Permission denied");
    /* With no right to read it, there is no mapping either. */
    CHECK_OK(MPI_File_open(WORLD, "drop", MPI_MODE_WRONLY | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL, &file));
    int *message = new_message(100), found[800];
    interleave(file, 1);
    CHECK_OK(MPI_File_write(file, message, 100, MPI_INT, IGNORE));
    CHECK(seteuid(0) == 0 && plain_read("drop", found, sizeof found) == 400 * size);
    for (int i = 0; i < 100 * size; i++) CHECK_EQ(found[i], item(i % size, i / size));
    CHECK_OK(MPI_File_close(&file));
}

/* One collective write in runs of `run` ints, and a read, with the hints that follow in `words`. */
static void traced(int run, char **words) {
    MPI_File file = scratch_file("traced");
    int *message = new_message(INTS), *room = new_room(INTS);
    for (; *words; words += 2) set_hint(file, words[0], words[1]);
    interleave(file, run);
    CHECK_OK(MPI_File_write_all(file, message, INTS, MPI_INT, IGNORE));
    CHECK_OK(MPI_File_read_at_all(file, 0, room, INTS, MPI_INT, IGNORE));
    CHECK(!memcmp(room, message, INTS * sizeof *room));
    CHECK_OK(MPI_File_close(&file));
}

static void killed(void) {
    MPI_File file;
    CHECK_OK(MPI_File_open(WORLD, "killed", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file));
    CHECK_OK(MPI_File_set_atomicity(file, 1));
    CHECK_OK(MPI_File_write_shared(file, &rank, 1, MPI_INT, IGNORE));
    MPI_Barrier(WORLD);
    raise(SIGKILL);
}

int main(int argc, char **argv) {
    const char *name = argc > 1 ? argv[1] : "";
    enter_folder();
    if (!strcmp(name, "pieces") || !strcmp(name, "uneven")) pieces(*name == 'u');
    else if (!strcmp(name, "huge_read") || !strcmp(name, "huge_write")) huge(name[5] == 'w');
    else if (!strcmp(name, "away")) away();
    else if (!strcmp(name, "full")) cramped(MPI_ERR_NO_SPACE, "No space left");
    else if (!strcmp(name, "limited")) {
        signal(SIGXFSZ, SIG_IGN);
        setrlimit(RLIMIT_FSIZE, &(struct rlimit){300000, 300000});
        cramped(MPI_ERR_IO, "File too large");
    } else if (!strcmp(name, "denied")) denied();
    else if (!strcmp(name, "traced")) traced(atoi(argv[2]), argv + 3);
    else if (!strcmp(name, "killed")) killed();
    else FAIL("there is no case \"%s\"", name);
    return leave_folder();
}
