/* Info objects, before, while and after MPI runs.
 * ranks: 2 */
#include "comms.h"

static void expect(MPI_Info info, const char *key, const char *want) {
    char value[MPI_MAX_INFO_VAL + 1] = "unset";
    int found;
    CHECK_OK(MPI_Info_get(info, key, MPI_MAX_INFO_VAL, value, &found));
    CHECK_STR(value, want);
}

static void keys_and_values(void) {
    MPI_Info info, copy;
    char text[MPI_MAX_INFO_KEY + 1] = "????";
    int count, found, room = 0;
    MPI_Info_create(&info);
    MPI_Info_set(info, "z", "first"), MPI_Info_set(info, "\xff", ""), MPI_Info_set(info, "Z", "third");
    MPI_Info_set(info, "z", "again");
    MPI_Info_dup(info, &copy), MPI_Info_delete(info, "z");
    expect(info, "z", "unset"), expect(copy, "z", "again"), expect(info, "\xff", "");

    MPI_Info_get_string(info, "Z", &room, text, &found);
    CHECK(found && room == 6), CHECK_STR(text, "????");
    room = 3, MPI_Info_get_string(info, "Z", &room, text, &found);
    CHECK(room == 6 && text[3] == '?'), CHECK_STR(text, "th");
    MPI_Info_get(info, "Z", 3, text, &found), CHECK_STR(text, "thi");
    MPI_Info_get_valuelen(info, "Z", &room, &found), CHECK_EQ(room, 5);
    MPI_Info_get_valuelen(info, "y", &room, &found), CHECK(!found && room == 5);
    MPI_Info_get_nkeys(copy, &count), CHECK_EQ(count, 3);
    MPI_Info_get_nthkey(copy, 0, text), CHECK_STR(text, "z");
    MPI_Info_free(&info), MPI_Info_free(&copy), CHECK(info == MPI_INFO_NULL);
}

static void bad_input(MPI_Info info) {
    char text[MPI_MAX_INFO_VAL + 2] = "";
    int found;
    memset(text, 'x', MPI_MAX_INFO_VAL + 1);
    CHECK_CLASS(MPI_Info_set(info, "long", text), MPI_ERR_INFO_VALUE);
    CHECK_OK(MPI_Info_set(info, "long", text + 1)), expect(info, "long", text + 1);
    CHECK_CLASS(MPI_Info_set(info, text, ""), MPI_ERR_INFO_KEY);
    CHECK_CLASS(MPI_Info_set(info, "", ""), MPI_ERR_INFO_KEY);
    CHECK_CLASS(MPI_Info_delete(info, "missing"), MPI_ERR_INFO_NOKEY);
    CHECK_CLASS(MPI_Info_get(info, "long", -1, text, &found), MPI_ERR_ARG);
    CHECK_CLASS(MPI_Info_get_nthkey(info, -1, text), MPI_ERR_ARG);
    CHECK_CLASS(MPI_Info_get_nkeys(MPI_INFO_NULL, &found), MPI_ERR_INFO);
    info = MPI_INFO_ENV;
    CHECK_CLASS(MPI_Info_free(&info), MPI_ERR_INFO);
}

int main(int argc, char **argv) {
    MPI_Info early;
    keys_and_values();
    MPI_Info_create_env(argc, argv, &early);
    start_returning(MPI_THREAD_SINGLE);
    keys_and_values();
    bad_input(early);
    expect(MPI_INFO_ENV, "command", argv[0]), expect(MPI_INFO_ENV, "maxprocs", "2");
    MPI_Finalize();
    keys_and_values();
    expect(early, "command", argv[0]);
    return MPI_Info_free(&early);
}
