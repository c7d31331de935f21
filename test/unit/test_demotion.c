#include "shim/transfer/demotion.h"

#include <criterion/criterion.h>
#include <sys/mman.h>

enum {
    BYTES = 1 << 16
};

/* A bounce buffer can be freed before a copy thread gets to it. */
Test(demotion, only_the_newest_pieces_are_kept_and_they_may_be_gone)
{
    struct demotion_list list = {0};
    char *gone = mmap(NULL, BYTES, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    munmap(gone, BYTES);
    for (int i = 0; i < 3 * DEMOTION_PIECES; i++)
        demotion_add(&list, gone, BYTES);
    cr_assert_eq(list.count, DEMOTION_PIECES);
    int done = 0;
    while (demotion_do_one(&list))
        done++;
    cr_assert(done == DEMOTION_PIECES || done == 0, "%d: neither all, nor none", done);
}
