/* Attributes of communicators and datatypes, and their callbacks.
 * ranks: 2 */
#include <pthread.h>

#include "comms.h"

/* Each value is a letter of this, and deleting it adds the letter to `deleted`. */
static char letters[] = "abcdef", deleted[16];
static int refusing;

static void expect_deleted(const char *want) {
    CHECK_STR(deleted, want);
    memset(deleted, 0, sizeof deleted);
}

static char value_of(MPI_Comm comm, int key) {
    char *value;
    int found;
    CHECK_OK(MPI_Comm_get_attr(comm, key, &value, &found));
    return found ? *value : '-';
}

static int note(MPI_Comm comm, int key, void *value, void *state) {
    CHECK(state == letters && value_of(comm, key) == *(char *)value);
    if (refusing) return MPI_ERR_IO;
    strncat(deleted, value, 1);
    return MPI_SUCCESS;
}

static int next_letter(MPI_Comm comm, int key, void *state, void *value, void *copy, int *keep) {
    CHECK(state == letters && value_of(comm, key) == *(char *)value);
    *(char **)copy = (char *)value + 1, *keep = 1;
    return *(char *)value == 'f' ? MPI_ERR_SPAWN : MPI_SUCCESS;
}

static void life_cycle(void) {
    int keys[3], stale;
    MPI_Comm comm, copy;
    MPI_Request request;
    MPI_Comm_create_keyval(MPI_COMM_DUP_FN, note, &keys[0], letters);
    MPI_Keyval_create(next_letter, note, &keys[1], letters);
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, MPI_COMM_NULL_DELETE_FN, &keys[2], NULL);
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    for (int i = 0; i < 3; i++) CHECK_OK(MPI_Comm_set_attr(comm, keys[i], &letters[i]));

    /* A duplicate has the values as they were at the call. */
    MPI_Comm_idup(comm, &copy, &request);
    MPI_Attr_put(comm, keys[1], &letters[5]), expect_deleted("b");
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK(value_of(copy, keys[0]) == 'a' && value_of(copy, keys[1]) == 'c' && value_of(copy, keys[2]) == '-');
    MPI_Comm_free(&copy), expect_deleted("ca");

    /* A callback's error comes back as it is, and loses nothing. */
    CHECK_EQ(MPI_Comm_dup(comm, &copy), MPI_ERR_SPAWN);
    CHECK(copy == MPI_COMM_NULL), expect_deleted("a");
    refusing = 1;
    CHECK_EQ(MPI_Comm_set_attr(comm, keys[0], &letters[3]), MPI_ERR_IO);
    CHECK_EQ(MPI_Attr_delete(comm, keys[0]), MPI_ERR_IO);
    CHECK_EQ(MPI_Comm_free(&comm), MPI_ERR_IO);
    refusing = 0;
    CHECK_OK(MPI_Comm_delete_attr(comm, keys[0])), expect_deleted("a");

    /* A freed key lasts as long as its attributes. */
    stale = keys[1];
    for (int i = 0; i < 3; i++) CHECK_OK(MPI_Comm_free_keyval(&keys[i])), CHECK_EQ(keys[i], MPI_KEYVAL_INVALID);
    CHECK_OK(MPI_Comm_free(&comm)), expect_deleted("f");
    CHECK_CLASS(MPI_Comm_set_attr(MPI_COMM_WORLD, stale, NULL), MPI_ERR_KEYVAL);
    CHECK_CLASS(MPI_Keyval_free(&keys[0]), MPI_ERR_KEYVAL);
}

static int note_type(MPI_Datatype type, int key, void *value, void *state) {
    int bytes;
    (void)key, (void)state;
    CHECK_OK(MPI_Type_size(type, &bytes));
    strncat(deleted, value, 1);
    return MPI_SUCCESS;
}

static void datatypes(void) {
    int key, found;
    char *value;
    MPI_Datatype copy;
    MPI_Type_create_keyval(MPI_TYPE_DUP_FN, note_type, &key, NULL);
    CHECK_CLASS(MPI_Comm_set_attr(MPI_COMM_WORLD, key, NULL), MPI_ERR_KEYVAL);
    CHECK_CLASS(MPI_Type_get_attr(MPI_INT, MPI_TAG_UB, &value, &found), MPI_ERR_KEYVAL);
    CHECK_OK(MPI_Type_set_attr(MPI_INT, key, letters));
    MPI_Type_dup(MPI_INT, &copy);
    MPI_Type_delete_attr(MPI_INT, key), MPI_Type_get_attr(copy, key, &value, &found);
    CHECK(found && value == letters);
    MPI_Type_free_keyval(&key), MPI_Type_free(&copy), expect_deleted("aa");
}

static int predefined(int key) {
    int *value, found;
    CHECK_OK(MPI_Attr_get(MPI_COMM_WORLD, key, &value, &found)), CHECK(found);
    CHECK_CLASS(MPI_Comm_set_attr(MPI_COMM_WORLD, key, NULL), MPI_ERR_KEYVAL);
    CHECK_CLASS(MPI_Comm_delete_attr(MPI_COMM_WORLD, key), MPI_ERR_KEYVAL);
    return *value;
}

static int count(MPI_Comm comm, int key, void *value, void *total) {
    (void)comm, (void)key;
    __atomic_add_fetch((long *)total, (long)value, __ATOMIC_RELAXED);
    return MPI_SUCCESS;
}

static void *overwrite(void *key) {
    for (long i = 1; i <= 5000; i++) CHECK_OK(MPI_Comm_set_attr(MPI_COMM_WORLD, *(int *)key, (void *)i));
    return NULL;
}

/* Each value is deleted once, whichever thread replaces it. */
static void threads(void) {
    long total = 0;
    int key;
    pthread_t other;
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, count, &key, &total);
    pthread_create(&other, NULL, overwrite, &key), overwrite(&key), pthread_join(other, NULL);
    MPI_Comm_delete_attr(MPI_COMM_WORLD, key), MPI_Comm_free_keyval(&key);
    CHECK_EQ(total, 5000 * 5001);
}

/* At the end a library can still do anything. */
static int clean_up(MPI_Comm comm, int key, void *value, void *state) {
    int ended;
    MPI_Comm last;
    MPI_Finalized(&ended), CHECK(!ended);
    CHECK_OK(MPI_Comm_dup(MPI_COMM_WORLD, &last)), use_and_free(&last);
    return note(comm, key, value, state);
}

int main(void) {
    int key, added;
    start_returning(MPI_THREAD_MULTIPLE);
    life_cycle();
    datatypes();
    threads();
    MPI_Add_error_class(&added);
    CHECK(predefined(MPI_LASTUSEDCODE) >= added && predefined(MPI_UNIVERSE_SIZE) >= size);
    CHECK(predefined(MPI_TAG_UB) == 0x7fffffff && predefined(MPI_WTIME_IS_GLOBAL) == 1);
    CHECK(predefined(MPI_HOST) == MPI_PROC_NULL && predefined(MPI_IO) == MPI_ANY_SOURCE && predefined(MPI_APPNUM) == 0);

    for (int i = 0; i < 4; i++) {
        MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, clean_up, &key, letters);
        MPI_Comm_set_attr(i == 1 ? MPI_COMM_WORLD : MPI_COMM_SELF, key, &letters[i]), MPI_Comm_free_keyval(&key);
    }
    CHECK_OK(MPI_Finalize());
    expect_deleted("dcab");
    return 0;
}
