/* The array sections of mpi_f08. One with gaps stands for its elements in order (MPI 4.1 §19.1.12).
 * Where a count and a datatype cover the whole buffer, a datatype is made that skips the gaps.
 * Otherwise the call works on a copy, which lives for as long as its request. */
#include <ISO_Fortran_binding.h>
#include <string.h>

#include "glue.h"

/* In libmpi. */
int shrimpi_enclose(MPI_Request *request, void (*before)(void *), void (*after)(void *), void (*end)(void *), void *state);

_Static_assert(sizeof(struct section) <= 34 * 8, "modules.f90 gives a section 34 words");

void shrimpi_describe(const CFI_cdesc_t *array, struct section *section) {
    int has_gaps = 0;
    section->base = array->base_addr, section->item = array->elem_len, section->count = 1;
    for (int axis = 0; axis < array->rank; axis++) {
        MPI_Aint extent = section->axes[axis].extent = array->dim[axis].extent;
        section->axes[axis].stride = array->dim[axis].sm;
        has_gaps |= extent > 1 && array->dim[axis].sm != section->count * section->item;
        section->count *= extent;
    }
    /* An array of assumed size has a last extent of -1, and no gaps. */
    section->rank = has_gaps && section->count > 0 && section->item > 0 ? array->rank : 0;
}

void *contiguous(struct section *section, const char *function) {
    if (section->rank) refuse(function, "the buffer is an array section with gaps; pass a contiguous array");
    return section->base;
}

struct copy {
    struct copy *next;
    struct section section;
    /* The elements, and then the elements as they were before the operation. */
    _Alignas(16) char bytes[];
};

/* Only what the operation has changed goes back: another may be at work on the rest of the section. */
static void move(struct copy *copies, int is_back) {
    for (struct copy *copy = copies; copy; copy = copy->next) {
        struct section *section = &copy->section;
        MPI_Aint at[15] = {0}, item = section->item, size = item * section->count;
        char *element = section->base;
        for (char *own = copy->bytes; own < copy->bytes + size; own += item) {
            if (!is_back) memcpy(own, element, item);
            else if (memcmp(own, own + size, item)) memcpy(element, own, item);
            for (int axis = 0; axis < section->rank; axis++) {
                element += section->axes[axis].stride;
                if (++at[axis] < section->axes[axis].extent) break;
                element -= at[axis] * section->axes[axis].stride, at[axis] = 0;
            }
        }
        if (!is_back) memcpy(copy->bytes + size, copy->bytes, size);
    }
}

static void fill(void *copies) { move(copies, 0); }

static void give_back(void *copies) { move(copies, 1); }

static void discard(void *copies) {
    for (struct copy *copy = copies, *next; copy; copy = next) next = copy->next, free(copy);
}

void *copied(struct call *call, struct section *section) {
    if (!section->rank) return section->base;
    struct copy *copy = allocate(sizeof *copy + 2 * section->item * section->count);
    copy->next = NULL, copy->section = *section;
    fill(copy);
    copy->next = call->copies, call->copies = copy;
    return copy->bytes;
}

/* The datatype of the first `count` elements, which are each `items` of `datatype`: some whole slices
 * along the last axis, then some along the one before, and so on. */
static MPI_Datatype first_elements(struct section *section, MPI_Count count, int items, MPI_Datatype datatype) {
    MPI_Datatype slices[15], parts[15], made;
    MPI_Aint offsets[15], offset = 0, in_slice = section->count;
    int ones[15], rank = section->rank;
    PMPI_Type_contiguous(items, datatype, &slices[0]);
    for (int axis = 1; axis < rank; axis++) {
        MPI_Aint extent = section->axes[axis - 1].extent, stride = section->axes[axis - 1].stride;
        PMPI_Type_create_hvector_c(extent, 1, stride, slices[axis - 1], &slices[axis]);
    }
    for (int part = 0, axis = rank - 1; part < rank; part++, axis--) {
        in_slice /= section->axes[axis].extent;
        PMPI_Type_create_hvector_c(count / in_slice, 1, section->axes[axis].stride, slices[axis], &parts[part]);
        ones[part] = 1, offsets[part] = offset;
        offset += count / in_slice * section->axes[axis].stride, count %= in_slice;
    }
    PMPI_Type_create_struct(rank, ones, offsets, parts, &made);
    PMPI_Type_commit(&made);
    for (int axis = 0; axis < rank; axis++) PMPI_Type_free(&slices[axis]), PMPI_Type_free(&parts[axis]);
    return made;
}

/* A `function` is named if its operation outlasts the call with no request, so that no copy will do. */
struct whole whole(struct call *call, struct section *section, MPI_Count count, MPI_Datatype datatype, const char *function) {
    MPI_Count size = 0, lb, extent, true_lb, true_extent;
    if (!section->rank || count <= 0 || datatype == MPI_DATATYPE_NULL || PMPI_Type_size_c(datatype, &size) || !size)
        return (struct whole){section->base, count, datatype};
    if (count > section->item * section->count / size)
        refuse(function ? function : "Fortran", "the count is more than the array section holds");
    PMPI_Type_get_extent_c(datatype, &lb, &extent);
    PMPI_Type_get_true_extent_c(datatype, &true_lb, &true_extent);
    int is_dense = true_lb == 0 && extent == size && true_extent == size;
    if (is_dense && section->item % size == 0 && count * size % section->item == 0) {
        datatype = first_elements(section, count * size / section->item, section->item / size, datatype);
        return (struct whole){section->base, 1, call->datatypes[call->made++] = datatype};
    }
    if (function) refuse(function, "an array section with gaps needs a datatype that fits its elements");
    return (struct whole){copied(call, section), count, datatype};
}

int conclude(struct call *call, int code, MPI_Request *request) {
    while (call->made) PMPI_Type_free(&call->datatypes[--call->made]);
    if (call->copies && request && code == MPI_SUCCESS) return shrimpi_enclose(request, fill, give_back, discard, call->copies);
    give_back(call->copies);
    discard(call->copies);
    return code;
}
