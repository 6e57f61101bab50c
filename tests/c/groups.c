/* Groups: constructors, comparisons, translation and bad input.
 * ranks: 5 */
#include "ring.h"

static MPI_Group world;

/* `group` has these ranks of the world, in this order. Frees it. */
static void expect(MPI_Group group, const char *members) {
    int count, mine, ranks[5] = {0, 1, 2, 3, 4};
    char got[6] = "";
    MPI_Group_size(group, &count);
    MPI_Group_translate_ranks(group, count, ranks, world, ranks);
    for (int i = 0; i < count; i++) got[i] = '0' + ranks[i];
    CHECK_STR(got, members);
    const char *place = strchr(members, '0' + rank);
    MPI_Group_rank(group, &mine);
    CHECK_EQ(mine, place ? place - members : MPI_UNDEFINED);
    CHECK_EQ(group == MPI_GROUP_EMPTY, count == 0);
    CHECK_OK(MPI_Group_free(&group));
    CHECK(group == MPI_GROUP_NULL);
}

static int compare(MPI_Group a, MPI_Group b) {
    int result;
    MPI_Group_compare(a, b, &result);
    return result;
}

static void constructors(void) {
    MPI_Group a, b, made;
    MPI_Group_incl(world, 3, (int[]){4, 0, 2}, &a);
    MPI_Group_excl(world, 2, (int[]){3, 0}, &b);
    MPI_Group_union(a, b, &made), expect(made, "4021");
    MPI_Group_intersection(a, b, &made), expect(made, "42");
    MPI_Group_difference(b, a, &made), expect(made, "1");
    MPI_Group_difference(a, world, &made), expect(made, "");
    MPI_Group_incl(a, 0, NULL, &made), expect(made, "");
    MPI_Group_range_incl(world, 2, (int[][3]){{4, 1, -2}, {1, 4, 2}}, &made), expect(made, "4213");
    MPI_Group_range_incl(world, 1, (int[][3]){{3, 9, 0x7fffffff}}, &made), expect(made, "3");
    MPI_Group_range_excl(world, 1, (int[][3]){{0, 4, 3}}, &made), expect(made, "124");

    int ranks[4];
    MPI_Group_translate_ranks(a, 4, (int[]){0, 1, MPI_PROC_NULL, 0}, b, ranks);
    CHECK(ranks[0] == 2 && ranks[1] == MPI_UNDEFINED && ranks[2] == MPI_PROC_NULL && ranks[3] == 2);

    CHECK_EQ(compare(a, b), MPI_UNEQUAL);
    MPI_Group_union(a, world, &made);
    CHECK_EQ(compare(made, world), MPI_SIMILAR);
    expect(made, "40213");
    MPI_Group_union(world, a, &made);
    CHECK_EQ(compare(made, world), MPI_IDENT);
    expect(made, "01234"), expect(a, "402"), expect(b, "124");
}

static void bad_input(void) {
    MPI_Group made = MPI_GROUP_NULL, stale;
    int out[2] = {-7, -7};
    CHECK_CLASS(MPI_Group_incl(world, 2, (int[]){1, 1}, &made), MPI_ERR_RANK);
    CHECK_CLASS(MPI_Group_incl(world, 1, (int[]){-1}, &made), MPI_ERR_RANK);
    CHECK_CLASS(MPI_Group_excl(world, 1, (int[]){5}, &made), MPI_ERR_RANK);
    CHECK_CLASS(MPI_Group_incl(world, -1, out, &made), MPI_ERR_ARG);
    CHECK_CLASS(MPI_Group_incl(world, 1, NULL, &made), MPI_ERR_ARG);
    CHECK_CLASS(MPI_Group_range_incl(world, 1, (int[][3]){{0, 0, 0}}, &made), MPI_ERR_ARG);
    CHECK_CLASS(MPI_Group_range_incl(world, 1, (int[][3]){{2, 1, 2}}, &made), MPI_ERR_ARG);
    CHECK_CLASS(MPI_Group_range_excl(world, 1, (int[][3]){{0, 0x7fffffff, 1}}, &made), MPI_ERR_RANK);
    CHECK_CLASS(MPI_Group_union(world, MPI_GROUP_NULL, &made), MPI_ERR_GROUP);
    CHECK_CLASS(MPI_Group_translate_ranks(world, 2, (int[]){0, 5}, world, out), MPI_ERR_RANK);
    CHECK(made == MPI_GROUP_NULL && out[0] == -7);
    MPI_Comm_group(MPI_COMM_SELF, &made);
    stale = made;
    MPI_Group_free(&made);
    CHECK_CLASS(MPI_Group_free(&stale), MPI_ERR_GROUP);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    join_ring();
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    constructors();
    bad_input();
    MPI_Group_free(&world);
    return MPI_Finalize();
}
