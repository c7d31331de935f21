/* Memory of each kind. Every function here is complete when it returns, and leaves the caller's
 * context current. */
#ifndef TEST_SUPPORT_BUFFER_H
#define TEST_SUPPORT_BUFFER_H

#include <cuda.h>
#include <stdbool.h>

enum test_memory {
    TEST_PAGEABLE,
    TEST_PINNED,
    TEST_MANAGED,
    TEST_LEGACY,
    TEST_POOL,
    TEST_VMM,
    TEST_MEMORY_KINDS
};

struct test_buffer {
    enum test_memory kind;
    int device;
    CUcontext context; /* the caller's if that was on the device, else the primary one */
    void *data;
    size_t size;
};

/* "pageable", "pinned", "managed", "legacy", "pool" or "vmm". */
const char *test_memory_name(enum test_memory kind);
enum test_memory test_memory_by_name(const char *name);
bool test_memory_on_device(enum test_memory kind);

struct test_buffer test_buffer_create(enum test_memory kind, int device, size_t size);
void test_buffer_destroy(struct test_buffer *buffer);
/* Both move the whole buffer. */
void test_buffer_upload(const struct test_buffer *buffer, const void *source);
void test_buffer_download(const struct test_buffer *buffer, void *target);

/* The steps of VMM, for tests that lay out a reservation themselves. */
size_t test_vmm_granularity(int device);
void test_vmm_map(CUdeviceptr address, size_t size, int device);

#endif
