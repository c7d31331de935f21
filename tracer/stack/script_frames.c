#include "tracer/stack/script_frames.h"

#include "shim/base/fork.h"
#include "shim/base/lock.h"
#include "shim/base/map.h"
#include "shim/base/names.h"
#include "tracer/stack/key_cache.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    MAX_KEPT_FRAMES = 1 << 17
};

const char script_python[] = "python";
const char script_julia[] = "julia";

static struct lock lock; /* rank 5: the frames */
static struct map kept;  /* by hash; a frame whose hash is taken has the next free key */
static int kept_count;

static bool is_same(const struct script_frame *a, const struct script_frame *b)
{
    return a->line == b->line && a->language == b->language && strcmp(a->file, b->file) == 0 &&
           strcmp(a->function, b->function) == 0;
}

/* Moves `key` on to the frame's own, or to the free one that it would have. */
static struct script_frame *find(const struct script_frame *frame, uintptr_t *key)
{
    struct script_frame *known;
    while ((known = map_find(&kept, *key)) && !is_same(known, frame))
        ++*key;
    return known;
}

const struct script_frame *script_frame_keep(const struct script_frame *frame)
{
    uintptr_t key = key_add_bytes((uint64_t)frame->line, frame->file, strlen(frame->file));
    key = key_add_bytes(key, frame->function, strlen(frame->function));
    lock_take(&lock);
    struct script_frame *known = find(frame, &key);
    bool has_room = kept_count < MAX_KEPT_FRAMES;
    lock_release(&lock);
    if (known || !has_room)
        return known;

    struct script_frame copy = *frame;
    copy.file = name_keep(frame->file);
    copy.function = name_keep(frame->function);
    if (!copy.file || !copy.function)
        return NULL;
    lock_take(&lock);
    known = find(frame, &key);
    if (!known && (known = map_put(&kept, key, sizeof *known))) {
        *known = copy;
        kept_count++;
    }
    lock_release(&lock);
    return known;
}

const struct script_frame *script_frame_keep_under(const char *folder,
                                                   const struct script_frame *frame)
{
    if (frame->file[0] == '/')
        return script_frame_keep(frame);
    const char *name = frame->file + (strncmp(frame->file, "./", 2) == 0 ? 2 : 0);
    char path[PATH_MAX], absolute[PATH_MAX];
    struct script_frame found = *frame;
    int length = snprintf(path, sizeof path, "%s/%s", folder, name);
    if (*name && length < PATH_MAX && access(path, F_OK) == 0 && realpath(path, absolute))
        found.file = absolute;
    return script_frame_keep(&found);
}

void script_list_drop_installed(struct script_list *list)
{
    /* The innermost frame stays, since it says which function made the call. */
    for (int i = list->count - 1; i > 0; i--) {
        if (list->frames[i]->installed) {
            for (list->count--; i < list->count; i++)
                list->frames[i] = list->frames[i + 1];
            return;
        }
    }
}

AFTER_FORK(reset_script_frames)
{
    lock_reset(&lock);
    kept = (struct map){0};
    kept_count = 0;
}
